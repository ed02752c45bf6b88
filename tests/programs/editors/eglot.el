;;; Uses a session's file as a person would, and prints what they would see as JSON.  -*- lexical-binding: t -*-
;; Usage: emacs --batch -l INIT -l eglot.el FILE TEXT, where TEXT is on the line to hover over and pin.

(defun keepsake-test-wait (condition)
  "Let timers and processes run until CONDITION gives a value, and return that."
  (let ((deadline (+ (float-time) 60)) value)
    (while (not (setq value (funcall condition)))
      (when (> (float-time) deadline) (error "Still waiting for %S" condition))
      (read-event nil nil 0.05))
    value))

(defun keepsake-test-act (title)
  "Take the code action at point whose title starts with TITLE."
  (eglot-execute (eglot-current-server)
                 (seq-find (lambda (action) (string-prefix-p title (plist-get action :title)))
                           (eglot-code-actions (point) (point)))))

(let ((file (pop command-line-args-left))
      (text (pop command-line-args-left))
      hover gauge)
  (find-file file)
  ;; Eglot connects after the command that opened the file, and batch mode has no command loop.
  (run-hooks 'post-command-hook)
  (keepsake-test-wait #'eglot-current-server)
  (flymake-start)
  (setq gauge (flymake-diagnostic-text (car (keepsake-test-wait (lambda () (flymake-diagnostics 1 2))))))
  (search-forward text)
  (eglot-hover-eldoc-function (lambda (shown &rest _) (setq hover shown)))
  (keepsake-test-wait (lambda () hover))
  (keepsake-test-act "Pin")
  (let ((tabs tab-width))
    (keepsake-test-act "Preview")
    (keepsake-test-wait (lambda () (with-current-buffer (window-buffer) (string-match-p "^- .*cart_0" (buffer-string)))))
    (princ (json-encode (list :gauge gauge :hover hover :tabWidth tabs)))))
