//! `open`: a session as a file, for editors with no plugin.

use keepsake_engine::Result;

use super::Context;

pub fn run(context: &Context) -> Result<()> {
    let path = crate::lsp::write_session_file(&context.engine, context.snapshot()?)?;
    context.print(&serde_json::json!({ "path": path.to_string_lossy() }), |_| format!("{}\n", path.display()))
}
