" Every rule starts at the first column, where only the server writes. A transcript's own text gets no markup.
if exists('b:current_syntax')
  finish
endif

syntax match keepsakeTitle /^# .*/
syntax match keepsakeRemark /^> .*/
syntax match keepsakeTurn /^## .*/ contains=keepsakeId
syntax match keepsakeItem /^### .*/ contains=keepsakeId
syntax match keepsakeMargin /^│/
syntax match keepsakeElided /^│ … \d\+ more .*/
syntax match keepsakeTool /^- [✓✗…] .*/ contains=keepsakeDone,keepsakeFailed,keepsakePending,keepsakeId
syntax match keepsakeInjected /^- · .*/
syntax match keepsakeDone /^- ✓ \S*/ contained
syntax match keepsakeFailed /^- ✗ \S*/ contained
syntax match keepsakePending /^- … \S*/ contained
syntax match keepsakeId / · [a-z][a-z2-7]\{8}$/ contained

highlight default link keepsakeTitle Title
highlight default link keepsakeRemark Comment
highlight default link keepsakeTurn Title
highlight default link keepsakeItem Function
highlight default link keepsakeMargin NonText
highlight default link keepsakeElided Comment
highlight default link keepsakeInjected Comment
highlight default link keepsakeDone DiagnosticOk
highlight default link keepsakeFailed DiagnosticError
highlight default link keepsakePending DiagnosticWarn
highlight default link keepsakeId NonText

let b:current_syntax = 'keepsake'
