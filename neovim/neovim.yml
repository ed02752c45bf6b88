# What selene may assume of Neovim's Lua. lua-language-server checks the API itself.
base: lua51
globals:
  vim:
    any: true
