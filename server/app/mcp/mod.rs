//! `keepsake mcp`: the model's tools, on standard input and output. Only this module knows the MCP library.

use keepsake_core::{ItemId, text};
use keepsake_engine::search::Query;
use keepsake_engine::tools::ToolCall;
use keepsake_engine::{Context, Engine, Error, Result, Snapshot, clean_json};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

const HITS_PER_PAGE: usize = 10;
const SNIPPET_CHARACTERS: usize = 300;

/// A parameter's name, JSON type and description. A tool's first is required.
type Parameter = (&'static str, &'static str, &'static str);

struct Definition {
    name: &'static str,
    description: &'static str,
    parameters: &'static [Parameter],
    is_read_only: bool,
    run: fn(&Engine, &Snapshot, &Value) -> Result<String>,
}

const ID: Parameter = ("id", "string", "The item's id, from a keepsake notice, the digest or a search.");
const OFFSET: Parameter = ("offset", "integer", "Where to go on, as the previous page says.");

const TOOLS: &[Definition] = &[
    Definition {
        name: "recall",
        description: "Get the original text of an item that was removed from this conversation. Use it wherever a \
                      notice says `keepsake recall ID`. Long text comes in pages.",
        parameters: &[ID, OFFSET],
        is_read_only: true,
        run: recall,
    },
    Definition {
        name: "search",
        description: "Find items of this conversation by their words, including removed ones. Gives ids for recall.",
        parameters: &[("query", "string", "The words to look for."), OFFSET],
        is_read_only: true,
        run: search,
    },
    Definition {
        name: "status",
        description: "See how full this conversation's context window is.",
        parameters: &[],
        is_read_only: true,
        run: status,
    },
    Definition {
        name: "pin",
        description: "Keep an item word for word through every compaction. It takes up room for good, so pin little.",
        parameters: &[ID],
        is_read_only: false,
        run: pin,
    },
];

fn argument<T: DeserializeOwned>(arguments: &Value, name: &str) -> Result<T> {
    serde_json::from_value(arguments[name].clone()).context(|| format!("The argument `{name}` is wrong"))
}

fn offset(arguments: &Value) -> Result<usize> {
    argument::<Option<usize>>(arguments, "offset").map(Option::unwrap_or_default)
}

fn recall(engine: &Engine, caller: &Snapshot, arguments: &Value) -> Result<String> {
    engine.recall_page(caller, argument(arguments, "id")?, offset(arguments)?)
}

fn search(engine: &Engine, caller: &Snapshot, arguments: &Value) -> Result<String> {
    let (query, offset) = (argument::<String>(arguments, "query")?, offset(arguments)?);
    let end = offset.saturating_add(HITS_PER_PAGE);
    let hits = engine.search(caller, &Query { limit: end.saturating_add(1), ..Query::new(&query) })?;
    let page = hits.iter().take(end).skip(offset);
    let mut lines: Vec<_> =
        page.map(|hit| format!("[{}] {}", hit.id, text::one_line(&hit.snippet, SNIPPET_CHARACTERS))).collect();
    if hits.len() > end {
        lines.push(format!("[keepsake: there are more; call search with offset {end}]"));
    }
    Ok(if lines.is_empty() { "Nothing matches.".to_owned() } else { lines.join("\n") })
}

fn status(_engine: &Engine, caller: &Snapshot, _arguments: &Value) -> Result<String> {
    let Snapshot { location, state, occupancy, .. } = caller;
    Ok(json!({"id": location.id, "agent": location.agent, "state": state, "occupancy": occupancy}).to_string())
}

fn pin(engine: &Engine, caller: &Snapshot, arguments: &Value) -> Result<String> {
    let id: ItemId = argument(arguments, "id")?;
    engine.pin_for_model(caller, id).map(|()| format!("Pinned {id}."))
}

impl Definition {
    fn tool(&self) -> Tool {
        let property = |(name, kind, description): &Parameter| {
            ((*name).to_owned(), json!({"type": kind, "description": description}))
        };
        let properties: Value = self.parameters.iter().map(property).collect();
        let required: Vec<_> = self.parameters.iter().take(1).map(|(name, ..)| name).collect();
        let schema = rmcp::model::object(json!({"type": "object", "properties": properties, "required": required}));
        let hints = ToolAnnotations::new().read_only(self.is_read_only).destructive(false).open_world(false);
        Tool::new(self.name, self.description, schema).with_annotations(hints)
    }
}

#[derive(Clone)]
struct Server {
    engine: Engine,
    session: Option<String>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("keepsake", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(TOOLS.iter().map(Definition::tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = TOOLS.iter().find(|tool| tool.name == request.name);
        let tool = tool.ok_or_else(|| ErrorData::invalid_params(format!("There is no tool {}", request.name), None))?;
        let client = context.client_info().map(|client| client.name).unwrap_or_default();
        let (Self { engine, session }, meta, arguments) = (self.clone(), json!(context.meta), json!(request.arguments));
        let answer = answer(move || {
            let call = ToolCall { client: &client, meta: &meta, arguments: &arguments };
            (tool.run)(&engine, &engine.caller(&call, session.as_deref())?, &arguments)
        });
        Ok(answer.await.into())
    }
}

/// Runs on a worker, where a panic fails this call alone.
async fn answer(work: impl FnOnce() -> Result<String> + Send + 'static) -> CallToolResult {
    let crashed = |_| Err(Error::new("keepsake met a fault of its own"));
    match tokio::task::spawn_blocking(work).await.unwrap_or_else(crashed) {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
        // A hint is about the command line.
        Err(error) => CallToolResult::error(vec![ContentBlock::text(text::one_line(&error.message, 500))]),
    }
}

/// Passes standard input on. The library would never answer a call whose text has half of an emoji.
async fn pass_on(mut library: DuplexStream) -> std::io::Result<()> {
    let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        library.write_all(format!("{}\n", clean_json(&line)).as_bytes()).await?;
    }
    Ok(())
}

/// `session` is the one to serve where the agent does not say which is calling.
pub fn serve(engine: Engine, session: Option<String>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context(|| "Cannot start the MCP server")?;
    let served = runtime.block_on(async {
        let (pipe, messages) = tokio::io::duplex(64 << 10);
        tokio::spawn(pass_on(pipe));
        match (Server { engine, session }).serve((messages, tokio::io::stdout())).await {
            // A client may only look, and leave.
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            running => {
                running.context(|| "The MCP handshake failed")?.waiting().await.map(drop).context(|| "MCP failed")
            }
        }
    });
    // A read of standard input cannot be cancelled.
    runtime.shutdown_background();
    served
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn a_panic_costs_one_call() {
        assert_eq!(super::answer(|| panic!("in a tool")).await.is_error, Some(true));
        assert_eq!(super::answer(|| Ok("Fine.".to_owned())).await.is_error, Some(false));
    }
}
