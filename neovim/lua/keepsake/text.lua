-- Where the server's strings meet the screen. Any of them may come from a transcript.
local M = {}

---@param text string
---@return string
function M.for_statusline(text)
  return (text:gsub("%c", " "):gsub("%%", "%%%%"))
end

---@param message string
---@param level? integer One of `vim.log.levels`.
function M.notify(message, level)
  vim.notify(message, level or vim.log.levels.INFO, { title = "keepsake" })
end

---@param message string
function M.fail(message)
  M.notify(message, vim.log.levels.ERROR)
end

return M
