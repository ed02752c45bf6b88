//! Sessions for tests, written as a script.

use serde_json::json;

use crate::{Effect, Item, Kind, Outcome, Session, WindowBuilder};

#[derive(Default)]
pub struct Script(WindowBuilder);

impl Script {
    pub fn new() -> Self {
        Self::default()
    }

    fn next_name(&self) -> String {
        format!("record-{}", self.0.items().len())
    }

    pub fn item(mut self, item: Item) -> Self {
        self.0.push(item);
        self
    }

    pub fn text(self, kind: Kind, text: &str) -> Self {
        let item = Item::new(kind, &[&self.next_name()], text);
        self.item(item)
    }

    pub fn prompt(self, text: &str) -> Self {
        self.text(Kind::Prompt, text)
    }

    pub fn answer(mut self, text: &str) -> Self {
        self.0.begin_response();
        self.text(Kind::Answer, text)
    }

    pub fn tool(
        mut self,
        name: &str,
        input: &serde_json::Value,
        result: &str,
        outcome: Outcome,
        effect: Effect,
    ) -> Self {
        let mut item = Item::tool(&self.next_name(), name, input.to_string());
        item.set_result(result, outcome);
        item.effects.push(effect);
        self.0.begin_response();
        self.item(item)
    }

    pub fn read(self, path: &str, result: &str) -> Self {
        let effect = Effect::Read { path: path.to_owned(), whole: true };
        self.tool("read", &json!({"path": path}), result, Outcome::Succeeded, effect)
    }

    pub fn edit(self, path: &str, new: &str) -> Self {
        let effect = Effect::Edit { path: path.to_owned() };
        self.tool("edit", &json!({"path": path, "new": new}), "Updated.", Outcome::Succeeded, effect)
    }

    pub fn run(self, line: &str, exit: i32, output: &str) -> Self {
        let outcome = if exit == 0 { Outcome::Succeeded } else { Outcome::Failed };
        let effect = Effect::Command { line: line.to_owned(), exit: Some(exit) };
        self.tool("run", &json!({"command": line}), output, outcome, effect)
    }

    pub fn report(mut self, input: u64, output: u64) -> Self {
        self.0.report(input, Some(output), true);
        self
    }

    pub fn finish(self) -> Session {
        let mut session = self.0.finish();
        session.calibration.bytes_per_token = Some(4.0);
        session
    }
}
