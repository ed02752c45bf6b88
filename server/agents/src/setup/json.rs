//! Editing JSON settings in place, so that their comments and layout stay.

use std::path::PathBuf;

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};

use super::Edit;
use crate::{Error, Result};

pub fn edit(path: PathBuf, change: impl FnOnce(&CstObject) -> Result<()>) -> Result<Edit> {
    Edit::of_settings(path, |text| {
        let root = CstRootNode::parse(text, &Default::default()).map_err(|error| Error::new(error.to_string()))?;
        let object = root.object_value_or_create().ok_or_else(|| Error::new("it holds no JSON object"))?;
        let unchanged = root.to_string();
        change(&object)?;
        Ok(Some(root.to_string()).filter(|changed| *changed != unchanged).unwrap_or_else(|| text.to_owned()))
    })
}

/// The object under `name`, which is added if need be.
pub fn object(parent: &CstObject, name: &str) -> Result<CstObject> {
    parent.object_value_or_create(name).ok_or_else(|| Error::new(format!("`{name}` is not an object")))
}

pub fn set(parent: &CstObject, name: &str, value: CstInputValue) {
    match parent.get(name) {
        Some(property) => property.set_value(value),
        None => drop(parent.append(name, value)),
    }
}

/// Removes a property, and the objects on the way to it that this leaves empty.
pub fn remove(parent: &CstObject, path: &[&str]) {
    let Some((property, rest)) = path.split_first().and_then(|(name, rest)| Some((parent.get(name)?, rest))) else {
        return;
    };
    let is_emptied = |inner: CstObject| {
        let had_any = !inner.properties().is_empty();
        remove(&inner, rest);
        had_any && inner.to_string().split_whitespace().collect::<String>() == "{}"
    };
    if rest.is_empty() || property.object_value().is_some_and(is_emptied) {
        property.remove();
    }
}
