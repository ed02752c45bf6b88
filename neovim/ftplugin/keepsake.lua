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
for name, value in pairs(window_options) do
  vim.wo[0][0][name] = value
end

---@param keys string
---@param action string|function
---@param description string
local function map(keys, action, description)
  vim.keymap.set("n", keys, action, { buffer = true, desc = description })
end

map("<CR>", "<C-]>", "Open the full text, the earlier window or the file")
map("grx", vim.lsp.codelens.run, "Run a code lens of this line")
map("]]", [[<Cmd>call search('^## ', 'sW')<CR>]], "Next turn")
map("[[", [[<Cmd>call search('^## ', 'bsW')<CR>]], "Previous turn")

vim.b.undo_ftplugin = "setlocal modeline< "
  .. table.concat(vim.tbl_keys(window_options), "< ")
  .. "< | silent! nunmap <buffer> <CR>| silent! nunmap <buffer> grx| silent! nunmap <buffer> ]]| silent! nunmap <buffer> [["
