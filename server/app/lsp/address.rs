//! The names of our documents, as `keepsake:` URIs and as files in the cache folder.

use std::path::{Path, PathBuf};

use keepsake_core::ItemId;
use tower_lsp_server::gen_lsp_types::Uri;
use url::Url;

const SCHEME: &str = "keepsake:";
const EXTENSION: &str = "keepsake";
const NAME_BYTES: usize = 40;

/// What a document shows of its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum View {
    Live,
    /// The window this many compactions earlier.
    Window(usize),
    Item(ItemId),
    /// A compaction, by its number.
    Archive(usize),
    Before,
    After,
    Preview,
}

impl View {
    /// How many compactions before the live window it is.
    pub fn back(self) -> usize {
        if let Self::Window(back) = self { back } else { 0 }
    }

    pub fn is_preview(self) -> bool {
        matches!(self, Self::Before | Self::After | Self::Preview)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    Session(String, View),
    /// A report that a command wrote.
    Page(String),
}

impl Address {
    pub fn page(title: &str) -> Self {
        Self::Page(slug(title))
    }

    pub fn session(&self) -> Option<(&str, View)> {
        match self {
            Self::Session(session, view) => Some((session, *view)),
            Self::Page(_) => None,
        }
    }

    /// The last part names the tab. It leaves out the session's title, which can change and can hold a secret.
    fn path(&self, agent: &str) -> String {
        let (id, view) = match self {
            Self::Page(name) => return format!("page/{name}.{EXTENSION}"),
            Self::Session(id, view) => (id, view),
        };
        let short = keepsake_core::text::start(id, 8);
        let path = match view {
            View::Live => format!("session/{id}/{agent}-{short}"),
            View::Window(back) => format!("window/{id}/{back}/{short}-earlier-{back}"),
            View::Item(item) => format!("item/{id}/{item}/{item}"),
            View::Archive(number) => format!("archive/{id}/{number}/compaction-{number}"),
            View::Before => format!("before/{id}/before"),
            View::After => format!("after/{id}/after"),
            View::Preview => format!("preview/{id}/preview"),
        };
        format!("{path}.{EXTENSION}")
    }

    /// `slashes` follow the scheme.
    pub fn uri(&self, agent: &str, slashes: &str) -> Uri {
        format!("{SCHEME}{slashes}{}", self.path(agent)).into()
    }

    pub fn file(&self, agent: &str, cache: &Path) -> PathBuf {
        cache.join(self.path(agent))
    }

    pub fn parse(uri: &Uri, cache: &Path) -> Option<Self> {
        match uri.0.strip_prefix(SCHEME) {
            Some(path) => Self::from_parts(&path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>()),
            None => {
                let [file, cache] = [file_of(uri)?, cache.to_owned()].map(|path| path.canonicalize().unwrap_or(path));
                let parts = file.strip_prefix(cache).ok()?.iter().map(|part| part.to_str());
                Self::from_parts(&parts.collect::<Option<Vec<_>>>()?)
            }
        }
    }

    fn from_parts(parts: &[&str]) -> Option<Self> {
        let (session, view) = match *parts {
            ["page", name] => return Some(Self::page(name.strip_suffix(EXTENSION)?)),
            ["session", session, _] => (session, View::Live),
            ["window", session, back, _] => (session, View::Window(back.parse().ok().filter(|back| *back > 0)?)),
            ["item", session, item, _] => (session, View::Item(item.parse().ok()?)),
            ["archive", session, number, _] => (session, View::Archive(number.parse().ok()?)),
            ["before", session, _] => (session, View::Before),
            ["after", session, _] => (session, View::After),
            ["preview", session, _] => (session, View::Preview),
            _ => return None,
        };
        (!session.starts_with('.')).then(|| Self::Session(session.to_owned(), view))
    }
}

fn slug(title: &str) -> String {
    let words: Vec<&str> = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    keepsake_core::text::start(&words.join("-"), NAME_BYTES).trim_end_matches('-').to_ascii_lowercase()
}

pub fn file_of(uri: &Uri) -> Option<PathBuf> {
    Url::parse(&uri.0).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

pub fn uri_of(file: &Path) -> Option<Uri> {
    Url::from_file_path(file).ok().map(|url| String::from(url).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_reads_back() {
        let cache = std::env::temp_dir().join("a [b] é");
        let views =
            [View::Live, View::Window(2), View::Item("tabcdefgh".parse().unwrap()), View::Archive(3), View::After];
        let sessions = views.map(|view| Address::Session("3f2a-77".into(), view));
        for address in sessions.into_iter().chain([Address::page("What fills the window?")]) {
            let file = uri_of(&address.file("json", &cache)).unwrap();
            for uri in [address.uri("json", "/"), address.uri("json", "///"), file] {
                assert_eq!(Address::parse(&uri, &cache).as_ref(), Some(&address), "{uri}");
            }
        }
        assert_eq!(Address::parse(&"keepsake:/session/../x.keepsake".into(), &cache), None);
    }
}
