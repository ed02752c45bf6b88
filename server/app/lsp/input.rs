//! The client's messages on their way to the library, which would stop serving at the first that it cannot read.

use std::io;

use keepsake_engine::clean_json;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tower_lsp_server::jsonrpc::{Request, Response};

/// The method of the request that takes the place of such a message.
pub const UNREADABLE: &str = "keepsake/unreadable";

/// Passes standard input on until it ends. Editors do send broken Unicode, as when a raw transcript is open.
pub async fn pass_on(mut library: DuplexStream) -> io::Result<()> {
    let (mut input, mut length) = (BufReader::new(tokio::io::stdin()), None);
    loop {
        let (mut header, mut body) = (String::new(), Vec::new());
        if input.read_line(&mut header).await? == 0 {
            return Ok(());
        }
        if let Some((name, value)) = header.split_once(':') {
            length = value.trim().parse().ok().filter(|_| name.eq_ignore_ascii_case("Content-Length")).or(length);
            continue;
        }
        let length = length.take().ok_or_else(|| io::Error::other("a message has no Content-Length"))?;
        (&mut input).take(length).read_to_end(&mut body).await?;
        let mut text = clean_json(&body);
        if serde_json::from_str::<Request>(&text).is_err() && serde_json::from_str::<Response>(&text).is_err() {
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            let params = json!({ "isJson": is_json });
            text = json!({ "jsonrpc": "2.0", "id": null, "method": UNREADABLE, "params": params }).to_string().into();
        }
        library.write_all(format!("Content-Length: {}\r\n\r\n{text}", text.len()).as_bytes()).await?;
    }
}
