-- `:Keepsake`. Its subcommands are those that the server offers, and three about the client itself.
local server = require("keepsake.server")
local text = require("keepsake.text")

local M = {}

---@type table<string, fun(words: string)>
local OWN = {
  answer = require("keepsake.question").answer,
  cancel = function()
    local client = server.running()
    if not client or not next(client.progress.pending) then
      return text.notify("keepsake has no work to cancel.")
    end
    for token in pairs(client.progress.pending) do
      client:notify("window/workDoneProgress/cancel", { token = token })
    end
  end,
  restart = function()
    server.stop()
    local client, problem = server.ready()
    if not client then
      text.fail(problem)
    end
  end,
}

--- The document and the selected lines, or the cursor, if the server knows this buffer.
---@param client vim.lsp.Client
---@param call vim.api.keyset.create_user_command.command_args
---@return table
local function place(client, call)
  if not vim.lsp.buf_is_attached(0, client.id) then
    return vim.empty_dict()
  end
  local range = vim.lsp.util.make_range_params(0, "utf-16").range
  if call.range > 0 then
    range = {
      start = { line = call.line1 - 1, character = 0 },
      ["end"] = { line = call.line2 - 1, character = vim.str_utfindex(vim.fn.getline(call.line2), "utf-16") },
    }
  end
  return { uri = vim.uri_from_bufnr(0), range = range }
end

---@param call vim.api.keyset.create_user_command.command_args
function M.run(call)
  local name, words = vim.trim(call.args):match("^(%S*)%s*(.*)$")
  name = name == "" and "open" or name
  if OWN[name] then
    return OWN[name](words)
  end
  local client, problem = server.ready()
  if not client then
    return text.fail(problem)
  end
  local offered = vim.iter(server.commands(client)):find(function(command)
    return command.name == name
  end)
  if not offered then
    return text.fail(("keepsake has no command %q. Type :Keepsake, a space and CTRL-D for a list."):format(name))
  end
  local argument = place(client, call)
  argument.text = words ~= "" and words or nil
  client:request("workspace/executeCommand", { command = offered.command, arguments = { argument } })
end

---@param lead string The word being completed.
---@param line string The command line up to the cursor.
---@return string[]
function M.complete(lead, line)
  if line:find("K%a*%s+%S+%s") then
    return {}
  end
  local client = server.ready()
  local names = vim.tbl_keys(OWN)
  for _, command in ipairs(client and server.commands(client) or {}) do
    if not OWN[command.name] then
      table.insert(names, command.name)
    end
  end
  table.sort(names)
  return vim.tbl_filter(function(name)
    return vim.startswith(name, lead)
  end, names)
end

return M
