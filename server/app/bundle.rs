//! The files that `setup` and `wrap` install. Only this package can embed them.

use std::path::Path;

use include_dir::{Dir, include_dir};

static EXTENSIONS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/extensions");
static NEOVIM: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/neovim");
/// The rest of the plugin's folder is for its developers.
const NEOVIM_RUNTIME: [&str; 5] = ["doc", "ftplugin", "lua", "plugin", "syntax"];

/// The files for an agent, or for Neovim, by their paths within its folder.
pub fn of(target: &str) -> Vec<(&'static Path, &'static str)> {
    let (mut folders, prefix): (Vec<_>, _) = match target {
        "neovim" => (NEOVIM_RUNTIME.iter().filter_map(|name| NEOVIM.get_dir(name)).collect(), ""),
        agent => (EXTENSIONS.get_dir(agent).into_iter().collect(), agent),
    };
    let mut files = Vec::new();
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        files.extend(folder.files().filter_map(|it| it.path().strip_prefix(prefix).ok().zip(it.contents_utf8())));
    }
    files.sort_unstable();
    files
}
