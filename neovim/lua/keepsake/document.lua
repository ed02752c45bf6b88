-- The read-only buffers that hold the server's `keepsake://` documents.
local server = require("keepsake.server")
local text = require("keepsake.text")

local M = {}

---@type any Neovim's types know only the standard methods.
local READ = "keepsake/document"

--- Counts the reads of each buffer, because their answers may come in any order.
---@type table<integer, integer>
local reads = {}

--- Replaces only the lines that differ, so that cursors, folds and marks stay.
---@param buffer integer
---@param content string
local function fill(buffer, content)
  local old = vim.api.nvim_buf_get_lines(buffer, 0, -1, true)
  local new = vim.split((content:gsub("\n$", "")), "\n", { plain = true })
  local head, tail, shorter = 0, 0, math.min(#old, #new)
  while head < shorter and old[head + 1] == new[head + 1] do
    head = head + 1
  end
  while head + tail < shorter and old[#old - tail] == new[#new - tail] do
    tail = tail + 1
  end
  if head == #old and head == #new then
    return
  end

  local following = vim.tbl_filter(function(window)
    return #old > 1 and vim.api.nvim_win_get_cursor(window)[1] == #old
  end, vim.fn.win_findbuf(buffer))
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, head, #old - tail, true, vim.list_slice(new, head + 1, #new - tail))
  vim.bo[buffer].modifiable = false
  for _, window in ipairs(following) do
    vim.api.nvim_win_set_cursor(window, { #new, 0 })
  end
end

--- Loads a buffer. It waits for the text, because whoever opened the buffer puts the cursor in it next.
---@param buffer integer
function M.read(buffer)
  local options = { buftype = "nofile", swapfile = false, undofile = false, undolevels = -1, modifiable = false }
  for name, value in pairs(options) do
    vim.bo[buffer][name] = value
  end
  local document, problem = server.request(READ, { uri = vim.uri_from_bufnr(buffer) })
  -- Other events ran during the wait, and one may have closed the buffer.
  if not vim.api.nvim_buf_is_valid(buffer) then
    return
  end
  fill(buffer, document and document.text or "> " .. problem)
  vim.bo[buffer].filetype = "keepsake"
  server.attach(buffer)
end

--- Reads a buffer again, if it holds one of the server's documents.
---@param buffer integer
function M.refresh(buffer)
  local client, uri = server.running(), vim.api.nvim_buf_get_name(buffer)
  if not client or not vim.startswith(uri, "keepsake://") or not vim.api.nvim_buf_is_loaded(buffer) then
    return
  end
  local read = (reads[buffer] or 0) + 1
  reads[buffer] = read
  client:request(READ, { uri = uri }, function(failure, document)
    if reads[buffer] == read and vim.api.nvim_buf_is_loaded(buffer) then
      fill(buffer, failure and "> " .. failure.message or document.text)
      require("keepsake.decorations").refresh(buffer)
    end
  end, buffer)
end

---@param params { uri: string }
function M.on_changed(params)
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_get_name(buffer) == params.uri then
      M.refresh(buffer)
    end
  end
end

--- Lists the symbols without the long URI that Neovim would put before each.
function M.outline()
  vim.lsp.buf.document_symbol({
    on_list = function(list)
      local function labels(lines)
        return vim.tbl_map(function(item)
          return (item.text:gsub("^%[String%] ", ""):gsub("^%[%a+%] ", "    "))
        end, vim.list_slice(list.items, lines.start_idx, lines.end_idx))
      end
      vim.fn.setloclist(0, {}, " ", { title = "Outline", items = list.items, quickfixtextfunc = labels })
      vim.cmd.lopen()
    end,
  })
end

--- A document's 'winbar': its title, and its session's gauge.
---@return string
function M.winbar()
  local gauge = require("keepsake.gauge")
  local title = vim.b.keepsake_side or vim.fn.getline(1):gsub("^[#>] ", "")
  local session = gauge.session_of(vim.api.nvim_buf_get_name(0))
  return " " .. text.for_statusline(title) .. "%< %=" .. gauge.statusline(session and gauge.read(nil, session))
end

return M
