//! Drawing for a terminal. Results go to stdout and the rest to stderr; colour goes where it is wanted.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use keepsake_core::text::{is_unprintable, short_count};
use keepsake_core::{Level, Occupancy};
use keepsake_engine::{Context, Error, Result};
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const AMBER: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Text from anywhere, in a style. Whatever could steer a terminal is shown as a replacement character.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", printable(&text.to_string()))
}

pub fn printable(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace(|character| is_unprintable(character) && !matches!(character, '\n' | '\t'), "\u{fffd}")
}

pub fn write(styled: &str) -> Result<()> {
    finish(anstream::stdout().lock().write_all(styled.as_bytes()))
}

/// Byte for byte.
pub fn write_plain(text: &str) -> Result<()> {
    write_bytes(text.as_bytes())
}

pub fn write_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    finish(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

pub fn finish(written: io::Result<()>) -> Result<()> {
    match written {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context(|| "Cannot write the output"),
    }
}

pub fn warn(message: impl Display) {
    let _ = writeln!(anstream::stderr(), "{} {}", paint(AMBER.bold(), "Warning:"), paint(PLAIN, message));
}

pub fn error(error: &Error) {
    let hint = error.hint.as_ref().map(|hint| format!("{} {}\n", paint(CYAN.bold(), "Hint:"), paint(PLAIN, hint)));
    let _ = write!(
        anstream::stderr(),
        "{} {}\n{}",
        paint(RED.bold(), "Error:"),
        paint(PLAIN, &error.message),
        hint.unwrap_or_default()
    );
}

/// Aligned columns. A heading that starts with `>` aligns its column to the right.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [(Style, String); N]>) -> String {
    let titles = headings.map(|heading| (DIM, heading.trim_start_matches('>').to_owned()));
    let has_titles = titles.iter().any(|(_, title)| !title.is_empty());
    let rows: Vec<_> = has_titles.then_some(titles).into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0));
    let line = |row: &[(Style, String); N]| {
        let cells = row.iter().enumerate().filter(|(column, _)| widths[*column] > 0).map(|(column, (style, text))| {
            let padding = " ".repeat(widths[column] - text.width());
            let text = if text.is_empty() { String::new() } else { paint(*style, text.replace(['\n', '\t'], " ")) };
            if headings[column].starts_with('>') { padding + &text } else { text + &padding }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn level_style(level: Option<Level>) -> Style {
    match level {
        Some(Level::Ok) => GREEN,
        Some(Level::Warn) => AMBER,
        Some(Level::High) => RED,
        None => PLAIN,
    }
}

pub fn tokens(occupancy: &Occupancy) -> String {
    occupancy.tokens.map_or("?".to_owned(), |tokens| format!("{}{}", occupancy.sign(), short_count(tokens)))
}

pub fn percent(occupancy: &Occupancy) -> String {
    occupancy.percent.map(|percent| format!("{}{percent}%", occupancy.sign())).unwrap_or_default()
}

/// `████░░░░ 52%  87k of 167k tokens`
pub fn gauge(occupancy: &Occupancy) -> String {
    const WIDTH: usize = 30;
    let (Some(share), Some(limit)) = (occupancy.percent, occupancy.limit()) else {
        return format!("{} tokens", tokens(occupancy));
    };
    let (filled, style) = ((share.min(100) as usize * WIDTH).div_ceil(100), level_style(occupancy.level));
    let bar = paint(style, "█".repeat(filled)) + &paint(DIM, "░".repeat(WIDTH - filled));
    format!("{bar} {}  {} of {} tokens", paint(style.bold(), percent(occupancy)), tokens(occupancy), short_count(limit))
}

/// `5 min ago`
pub fn ago(time: jiff::Timestamp) -> String {
    match jiff::Timestamp::now().as_second() - time.as_second() {
        ..60 => "just now".to_owned(),
        seconds @ 60..3_600 => format!("{} min ago", seconds / 60),
        seconds @ 3_600..86_400 => format!("{} h ago", seconds / 3_600),
        seconds => format!("{} d ago", seconds / 86_400),
    }
}

/// The word that a value has in JSON.
pub fn name_of(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}
