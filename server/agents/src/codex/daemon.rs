//! A client for Codex's shared app-server: JSON-RPC over a WebSocket on a local socket.

use std::time::Duration;

use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use super::store::Store;
use crate::platform::{self, LocalSocket};
use crate::{Context, Error, Result};

pub const PATIENCE: Duration = Duration::from_secs(15);

pub struct Daemon {
    socket: WebSocket<LocalSocket>,
    requests: u64,
}

impl Daemon {
    pub fn connect(store: &Store) -> Result<Self> {
        let path = store.home.join("app-server-control/app-server-control.sock");
        let stream = platform::connect_local(&path, PATIENCE).context(|| "Codex's daemon is not running")?;
        let (socket, _) = tungstenite::client("ws://localhost/", stream).context(|| "Cannot talk to Codex's daemon")?;
        let mut daemon = Self { socket, requests: 0 };
        daemon.call("initialize", json!({"clientInfo": {"name": "keepsake", "version": env!("CARGO_PKG_VERSION")}}))?;
        daemon.send(&json!({"method": "initialized"}))?;
        Ok(daemon)
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.requests += 1;
        self.send(&json!({"id": self.requests, "method": method, "params": params}))?;
        loop {
            let message = self.socket.read().context(|| format!("Codex's daemon did not answer {method}"))?;
            let mut reply: Value = serde_json::from_slice(&message.into_data()).unwrap_or_default();
            if reply["id"] != self.requests || reply.get("method").is_some() {
                continue;
            }
            return match reply.get("error") {
                Some(error) => Err(Error::new(format!("Codex's daemon refused {method}: {}", error["message"]))),
                None => Ok(reply["result"].take()),
            };
        }
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        self.socket.send(Message::text(message.to_string())).context(|| "Cannot write to Codex's daemon")
    }
}
