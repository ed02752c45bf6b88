-- Inlay hints and code lenses. Neovim's own drawing keeps old ones on screen while a buffer's text stays the same,
-- which is just when a pin or a gauge changes.
local server = require("keepsake.server")

local M = {}

local HINTS = vim.api.nvim_create_namespace("keepsake.hints")
local LENSES = vim.api.nvim_create_namespace("keepsake.lenses")

--- The newest request for each buffer and namespace, because answers may come in any order.
---@type table<string, table>
local newest = {}

--- Asks for the whole of a buffer, and draws the answer in place of the last one.
---@param buffer integer
---@param namespace integer
---@param method "textDocument/inlayHint"|"textDocument/codeLens"
---@param draw fun(answer: any[])
local function request(buffer, namespace, method, draw)
  local client, key, tick = server.running(), buffer .. method, vim.b[buffer].changedtick
  if not client then
    return
  end
  local past_end = { line = vim.api.nvim_buf_line_count(buffer), character = 0 }
  local params = {
    textDocument = { uri = vim.uri_from_bufnr(buffer) },
    range = { start = { line = 0, character = 0 }, ["end"] = past_end },
  }
  newest[key] = params
  client:request(method, params, function(_, answer)
    if newest[key] == params and vim.api.nvim_buf_is_loaded(buffer) and vim.b[buffer].changedtick == tick then
      vim.api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
      draw(answer or {})
    end
  end, buffer)
end

---@param buffer integer
function M.refresh(buffer)
  request(buffer, HINTS, "textDocument/inlayHint", function(hints)
    for _, hint in ipairs(hints) do
      local mark = { virt_text = { { " " .. hint.label, "KeepsakeHint" } }, virt_text_pos = "inline", strict = false }
      vim.api.nvim_buf_set_extmark(buffer, HINTS, hint.position.line, -1, mark)
    end
  end)
  request(buffer, LENSES, "textDocument/codeLens", function(lenses)
    local titles = {}
    for _, lens in ipairs(lenses) do
      local line = lens.range.start.line
      titles[line] = (titles[line] and titles[line] .. " | " or " ") .. lens.command.title
    end
    for line, title in pairs(titles) do
      local mark = { virt_text = { { title, "KeepsakeLens" } }, strict = false }
      vim.api.nvim_buf_set_extmark(buffer, LENSES, line, 0, mark)
    end
    vim.b[buffer].keepsake_lenses = lenses
  end)
end

--- Refreshes the buffers that are on screen. The others follow when they are shown.
---@return vim.NIL
function M.refresh_shown()
  local client = server.running()
  for buffer in pairs(client and client.attached_buffers or {}) do
    if #vim.fn.win_findbuf(buffer) > 0 then
      M.refresh(buffer)
    end
  end
  return vim.NIL
end

--- Lets the user pick a lens of the cursor's line, or of the nearest line above that has one.
function M.run_lens()
  local commands, nearest = {}, -1
  for _, lens in ipairs(vim.b.keepsake_lenses or {}) do
    local line = lens.range.start.line
    if nearest <= line and line < vim.fn.line(".") and lens.command.command ~= "" then
      commands, nearest = line == nearest and commands or {}, line
      table.insert(commands, lens.command)
    end
  end
  local options = vim.tbl_map(function(command)
    return { label = command.title }
  end, commands)
  require("keepsake.question").pick({ title = "Code lenses", options = options }, function(chosen)
    local client = server.running()
    if client and chosen then
      client:exec_cmd(commands[chosen[1] + 1])
    end
  end)
end

return M
