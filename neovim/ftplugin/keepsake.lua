-- A transcript may hold a line that looks like a modeline.
vim.bo.modeline = false

local window_options = {
  wrap = true,
  linebreak = true,
  breakindent = true,
  breakindentopt = "shift:2",
  list = false,
  spell = false,
  foldmethod = "expr",
  foldexpr = "v:lua.vim.lsp.foldexpr()",
  foldtext = "",
  foldlevel = 99,
  winbar = "%{%v:lua.require'keepsake.document'.winbar()%}",
}

local function set_up_window()
  if vim.wo.winbar ~= window_options.winbar then
    for name, value in pairs(window_options) do
      vim.wo[0][0][name] = value
    end
  end
end
set_up_window()
-- A buffer may be loaded before it has a window of its own.
local group = vim.api.nvim_create_augroup("keepsake.ftplugin", { clear = false })
vim.api.nvim_clear_autocmds({ group = group, buffer = 0 })
vim.api.nvim_create_autocmd("BufWinEnter", { group = group, buffer = 0, callback = set_up_window })

local undo = { "execute 'autocmd! keepsake.ftplugin * <buffer>'", "setlocal modeline<" }
for name in pairs(window_options) do
  table.insert(undo, ("setlocal %s<"):format(name))
end

---@param keys string
---@param action string|function
---@param description string
local function map(keys, action, description)
  vim.keymap.set("n", keys, action, { buffer = true, desc = description })
  table.insert(undo, "silent! nunmap <buffer> " .. keys)
end

map("<CR>", vim.lsp.buf.definition, "Open the full text, the earlier window or the file")
map("grx", require("keepsake.decorations").run_lens, "Run a code lens")
map("gO", require("keepsake.document").outline, "List the turns")
map("]]", [[<Cmd>call search('^## ', 'sW')<CR>]], "Next turn")
map("[[", [[<Cmd>call search('^## ', 'bsW')<CR>]], "Previous turn")

vim.b.undo_ftplugin = table.concat(undo, "|")
