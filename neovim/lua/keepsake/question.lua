-- A question that may come while the user is typing. It waits in a corner and takes no keys.
local text = require("keepsake.text")

---@class keepsake.Choice
---@field title string
---@field options { label: string, description?: string }[]

local M = {}

local SHOWN_MS = 20000
local MAX_WIDTH = 60

---@type { choice: keepsake.Choice, reply: fun(indexes?: integer[]), window: integer }?
local open

--- Lets the user pick one option. The reply counts from 0, and is nil for none.
---@param choice keepsake.Choice
---@param reply fun(indexes?: integer[])
function M.pick(choice, reply)
  vim.ui.select(choice.options, {
    prompt = choice.title,
    kind = "keepsake",
    format_item = function(option)
      return option.description and option.label .. "  " .. option.description or option.label
    end,
  }, function(_, number)
    reply(number and { number - 1 })
  end)
end

---@param window integer
local function hide(window)
  if vim.api.nvim_win_is_valid(window) then
    vim.api.nvim_win_close(window, true)
  end
end

---@param choice keepsake.Choice
---@return integer window
local function draw(choice)
  local lines = vim.split(choice.title, "\n", { plain = true })
  table.insert(lines, "")
  local first_option = #lines
  for number, option in ipairs(choice.options) do
    table.insert(lines, ("%d  %s"):format(number, option.label))
  end
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  vim.bo[buffer].bufhidden = "wipe"
  vim.bo[buffer].modeline = false
  for row = first_option, #lines - 1 do
    vim.hl.range(buffer, vim.api.nvim_create_namespace("keepsake"), "Special", { row, 0 }, { row, 2 })
  end

  local footer = (" :Keepsake answer %s "):format(#choice.options == 1 and "1" or "N")
  local longest = math.max(#footer, unpack(vim.tbl_map(vim.api.nvim_strwidth, lines)))
  local window = vim.api.nvim_open_win(buffer, false, {
    relative = "editor",
    anchor = "SE",
    row = vim.o.lines - vim.o.cmdheight - 1,
    col = vim.o.columns,
    width = math.min(longest + 1, MAX_WIDTH),
    height = #lines,
    style = "minimal",
    border = "rounded",
    title = " keepsake ",
    footer = footer,
    footer_pos = "right",
    focusable = false,
    noautocmd = true,
  })
  for name, value in pairs({ wrap = true, linebreak = true, diff = false, scrollbind = false, cursorbind = false }) do
    vim.wo[window][0][name] = value
  end
  vim.api.nvim_win_set_height(window, vim.api.nvim_win_text_height(window, {}).all)
  return window
end

--- Takes the open question off the screen and hands it over.
local function take()
  local question = open
  open = nil
  if question then
    hide(question.window)
  end
  return question
end

--- Answers the open question, if there is one, with none of its options.
function M.dismiss()
  local question = take()
  if question then
    question.reply(nil)
  end
end

--- Shows a question in place of the last. It can still be answered when its window has gone.
---@param choice keepsake.Choice
---@param reply fun(indexes?: integer[])
function M.show(choice, reply)
  M.dismiss()
  local window = draw(choice)
  open = { choice = choice, reply = reply, window = window }
  vim.defer_fn(function()
    hide(window)
  end, SHOWN_MS)
end

---@param typed string An option's number; empty for a picker.
function M.answer(typed)
  if not open then
    return text.notify("keepsake has no open question.")
  end
  local number = tonumber(typed)
  if typed ~= "" and not open.choice.options[number] then
    return text.fail(("Answer with a number from 1 to %d."):format(#open.choice.options))
  end
  local question = assert(take())
  if number then
    question.reply({ number - 1 })
  else
    M.pick(question.choice, question.reply)
  end
end

return M
