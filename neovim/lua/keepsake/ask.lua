-- The server's `keepsake/ask` request: each kind, and what draws it.
local question = require("keepsake.question")
local text = require("keepsake.text")
local windows = require("keepsake.windows")

local M = {}

---@alias keepsake.Asker fun(params: any, reply: fun(answer: any))

---@param show fun(params: any)
---@return keepsake.Asker
local function acknowledged(show)
  return function(params, reply)
    show(params)
    reply(true)
  end
end

---@type table<string, keepsake.Asker>
local KINDS = {
  pick = question.pick,
  confirm = question.show,
  text = function(params, reply)
    local hint = params.placeholder and (" (%s)"):format(params.placeholder) or ""
    vim.ui.input({ prompt = params.title .. hint .. ": " }, reply)
  end,
  document = acknowledged(windows.document),
  diff = acknowledged(windows.diff),
  terminal = acknowledged(windows.terminal),
}

--- Neovim runs a request's handler in a coroutine, which waits here for the user.
---@async
---@param params { kind: string }
---@return any
function M.answer(params)
  local handler = coroutine.running()
  local reply = vim.schedule_wrap(function(answer)
    coroutine.resume(handler, answer or vim.NIL)
  end)
  vim.schedule(function()
    local asked, problem = pcall(KINDS[params.kind], params, reply)
    if not asked then
      reply(nil)
      if problem ~= "Keyboard interrupt" then
        text.fail(tostring(problem))
      end
    end
  end)
  return coroutine.yield()
end

return M
