if vim.g.loaded_keepsake then
  return
end
vim.g.loaded_keepsake = true

if vim.fn.has("nvim-0.11") == 0 then
  vim.notify("keepsake needs Neovim 0.11 or newer.", vim.log.levels.ERROR)
  return
end

vim.filetype.add({ extension = { keepsake = "keepsake" } })

vim.api.nvim_create_user_command("Keepsake", function(call)
  require("keepsake.command").run(call)
end, {
  desc = "See and compact a coding agent's context",
  nargs = "*",
  range = true,
  complete = function(lead, line, column)
    return require("keepsake.command").complete(lead, line:sub(1, column))
  end,
})

local group = vim.api.nvim_create_augroup("keepsake", {})

---@param events vim.api.keyset.events|vim.api.keyset.events[]
---@param pattern string|string[]
---@param action fun(buffer: integer)
local function on(events, pattern, action)
  vim.api.nvim_create_autocmd(events, {
    group = group,
    pattern = pattern,
    nested = true,
    callback = function(event)
      action(event.buf)
    end,
  })
end

on("BufReadCmd", "keepsake://*", function(buffer)
  require("keepsake.document").read(buffer)
end)

on("BufReadPost", "*", function(buffer)
  require("keepsake.server").attach(buffer)
end)

on("BufWinEnter", "*", function(buffer)
  if #vim.lsp.get_clients({ bufnr = buffer, name = "keepsake" }) > 0 then
    vim.schedule(require("keepsake.decorations").refresh_shown)
  end
end)

on({ "DirChanged", "TabClosed" }, "*", function()
  require("keepsake.server").follow_folders()
end)

local function define_highlights()
  local highlights = {
    -- A background of their own keeps these two readable on every statusline.
    KeepsakeWarn = { fg = "#1c1c1c", bg = "#e0af38", ctermfg = 234, ctermbg = 178 },
    KeepsakeHigh = { fg = "#ffffff", bg = "#c4302b", ctermfg = 231, ctermbg = 160 },
    KeepsakeHint = { link = "DiagnosticHint" },
    KeepsakeLens = { link = "Comment" },
  }
  for name, highlight in pairs(highlights) do
    vim.api.nvim_set_hl(0, name, vim.tbl_extend("error", highlight, { default = true }))
  end
end
define_highlights()
on("ColorScheme", "*", define_highlights)

-- The start waits for the rest of the user's configuration, which may call `setup`.
vim.schedule(function()
  if require("keepsake.config").options.autostart then
    require("keepsake.server").start()
  end
end)
