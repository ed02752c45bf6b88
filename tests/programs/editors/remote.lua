-- Lets a test drive headless Neovim: each line on stdin is a chunk of Lua, and each line on stdout is its result.
-- Pickers, prompts and notices are kept in `vim.seen` until the test deals with them.
local seen = { notices = {} }
vim.seen = seen

vim.notify = function(message, level)
  table.insert(seen.notices, { message = message, failed = level == vim.log.levels.ERROR })
end

vim.ui.select = function(items, options, choose)
  seen.labels = vim.tbl_map(options.format_item or tostring, items)
  seen.choose = function(number)
    seen.labels = nil
    choose(items[number], number)
  end
end

vim.ui.input = function(options, enter)
  seen.prompt, seen.enter = options.prompt, enter
end

local partial = ""
vim.fn.stdioopen({
  on_stdin = function(channel, lines)
    lines[1] = partial .. lines[1]
    partial = table.remove(lines)
    for _, line in ipairs(lines) do
      local ran, value = pcall(function()
        return assert(loadstring(vim.json.decode(line)))()
      end)
      vim.fn.chansend(channel, vim.json.encode({ ran = ran, value = value }) .. "\n")
    end
  end,
})
