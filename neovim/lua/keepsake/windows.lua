-- Where documents, diffs and terminals open.
local text = require("keepsake.text")

local M = {}

--- Below this width, two windows side by side are too narrow to read.
local WIDE_COLUMNS = 180

---@type integer?
local diff_tab

local function split()
  vim.cmd(vim.o.columns >= WIDE_COLUMNS and "botright vsplit" or "botright split")
end

---@param window integer
---@return boolean
local function holds_document(window)
  return vim.bo[vim.api.nvim_win_get_buf(window)].filetype == "keepsake" and not vim.wo[window].diff
end

---@return boolean
local function is_blank()
  return vim.api.nvim_buf_get_name(0) == "" and vim.bo.buftype == "" and not vim.bo.modified
end

--- Shows a document without covering the user's own files.
---@param params { uri: string, range?: lsp.Range }
function M.document(params)
  local windows = { vim.api.nvim_get_current_win(), unpack(vim.api.nvim_tabpage_list_wins(0)) }
  local buffer = vim.uri_to_bufnr(params.uri)
  local showing = vim.fn.bufwinid(buffer)
  local window = showing ~= -1 and showing or vim.iter(windows):find(holds_document)
  if window then
    vim.api.nvim_set_current_win(window)
  elseif not is_blank() then
    split()
  end
  -- Neovim's own `show_document` throws in Terminal mode, where a user of an agent often is.
  vim.cmd.stopinsert()
  vim.bo[buffer].buflisted = true
  vim.cmd.buffer(buffer)
  if params.range then
    vim.fn.cursor(params.range.start.line + 1, 1)
    vim.cmd("silent! foldopen!")
  end
end

function M.close_diff()
  if diff_tab and vim.api.nvim_tabpage_is_valid(diff_tab) then
    if #vim.api.nvim_list_tabpages() == 1 then
      vim.cmd.tabnew()
    end
    vim.cmd.tabclose(vim.api.nvim_tabpage_get_number(diff_tab))
  end
  diff_tab = nil
end

--- A preview is spent once the user applies it, which is when a compaction starts while they look at it.
---@param params { compaction: { by: string, phase: string } }
function M.on_compaction(params)
  local is_starting = params.compaction.by == "keepsake" and params.compaction.phase == "running"
  if is_starting and diff_tab == vim.api.nvim_get_current_tabpage() then
    M.close_diff()
  end
end

---@param uri string
---@param label string
---@return integer
local function side(uri, label)
  local buffer = vim.uri_to_bufnr(uri)
  vim.fn.bufload(buffer)
  vim.b[buffer].keepsake_side = label
  vim.bo[buffer].bufhidden = "wipe"
  vim.keymap.set("n", "q", M.close_diff, { buffer = buffer, desc = "Close the preview" })
  return buffer
end

--- Vim colours what only one side has as added, even on the side that loses it.
---@param highlight string For all that differs in this window.
local function compare(highlight)
  vim.cmd.diffthis()
  vim.wo[0][0].winhighlight = ("DiffAdd:%s,DiffChange:%s,DiffText:%s,DiffDelete:NonText"):format(
    highlight,
    highlight,
    highlight
  )
end

--- Shows two documents side by side in a tab page of their own.
---@param params { title: string, before: string, after: string }
function M.diff(params)
  M.close_diff()
  local before, after = side(params.before, "Before"), side(params.after, "After   :Keepsake apply · q closes")
  vim.cmd("tab sbuffer " .. before)
  diff_tab = vim.api.nvim_get_current_tabpage()
  compare("DiffDelete")
  vim.cmd("vertical rightbelow sbuffer " .. after)
  compare("DiffAdd")
end

---@param params { title: string, command: string, cwd?: string }
function M.terminal(params)
  if params.cwd and vim.fn.isdirectory(params.cwd) == 0 then
    return text.fail(("The folder %s is gone. In its new place, run: %s"):format(params.cwd, params.command))
  end
  split()
  vim.cmd.enew()
  vim.fn.jobstart(params.command, { term = true, cwd = params.cwd })
  vim.wo[0][0].winbar = " " .. text.for_statusline(params.title)
  vim.cmd.startinsert()
end

return M
