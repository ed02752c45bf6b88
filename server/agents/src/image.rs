//! Inline images.

use std::sync::Arc;

use base64::Engine;
use keepsake_core::Image;
use serde_json::{Value, json};

/// A JPEG's size can come after its metadata, which is at most this long in base64.
const HEADER_CHARACTERS: usize = 128 * 1024;

pub fn from_base64(media_type: &str, data: impl Into<Arc<str>>) -> Image {
    let data: Arc<str> = data.into();
    let header =
        base64::engine::general_purpose::STANDARD.decode(&data.as_bytes()[..data.len().min(HEADER_CHARACTERS)]);
    let size = header.ok().and_then(|header| imagesize::blob_size(&header).ok());
    Image { media_type: media_type.to_owned(), data, size: size.map(|size| (size.width as u32, size.height as u32)) }
}

/// From a `data:` URL, or a link that is kept as it is.
pub fn from_url(url: &str) -> Image {
    match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((media_type, data)) => from_base64(media_type, data),
        None => Image { media_type: "image".to_owned(), data: url.into(), size: None },
    }
}

pub fn is_link(image: &Image) -> bool {
    image.media_type == "image"
}

pub fn to_url(image: &Image) -> String {
    if is_link(image) { image.data.to_string() } else { format!("data:{};base64,{}", image.media_type, image.data) }
}

pub fn to_anthropic_block(image: &Image) -> Value {
    let source = match &*image.media_type {
        _ if is_link(image) => json!({"type": "url", "url": image.data}),
        "text/plain" => json!({"type": "text", "media_type": "text/plain", "data": image.data}),
        media_type => json!({"type": "base64", "media_type": media_type, "data": image.data}),
    };
    json!({"type": if image.media_type.starts_with("image") { "image" } else { "document" }, "source": source})
}
