//! Finding and reading lines without holding the file in memory.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::{ControlFlow, Range};

use memchr::memmem;
use serde::de::IgnoredAny;

/// The longest record that is read. Agents have been seen to write 20 MB.
pub const LINE_LIMIT: u64 = 256 << 20;
const CHUNK: u64 = 64 << 10;

/// Gives each line to `take` with its offset, until that breaks, and returns the offset up to which it read.
///
/// `start` is the offset at which `source` stands. A last line without a newline counts only once it is whole JSON,
/// since its writer may be half-way. A pretty-printed record, from `{` to `}` on lines of their own, is one line.
pub fn read_lines(
    source: impl Read,
    start: u64,
    mut take: impl FnMut(u64, &[u8]) -> ControlFlow<()>,
) -> io::Result<u64> {
    let mut source = BufReader::with_capacity(CHUNK as usize, source);
    let (mut line, mut offset) = (Vec::new(), start);
    loop {
        // Most lines lie whole in the buffer, and need no copy. A short one may open a pretty-printed record.
        if let Some(end @ 8..) = memchr::memchr(b'\n', source.fill_buf()?) {
            let flow = take(offset, &source.buffer()[..=end]);
            source.consume(end + 1);
            offset += end as u64 + 1;
            match flow {
                ControlFlow::Break(()) => return Ok(offset),
                ControlFlow::Continue(()) => continue,
            }
        }
        line.clear();
        let mut limited = (&mut source).take(LINE_LIMIT);
        limited.read_until(b'\n', &mut line)?;
        if line.len() < 8 && super::clean(&line).trim_end() == "{" {
            while matches!(limited.fill_buf()?.first(), Some(b' ' | b'\t')) {
                limited.read_until(b'\n', &mut line)?;
            }
            if limited.fill_buf()?.first() == Some(&b'}') {
                limited.read_until(b'\n', &mut line)?;
            }
        }
        if line.len() as u64 == LINE_LIMIT {
            return Err(too_long(offset));
        }
        let is_whole_json = || {
            let text = super::clean(&line);
            serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>().all(|record| record.is_ok())
        };
        if line.is_empty() || !(line.ends_with(b"\n") || is_whole_json()) {
            return Ok(offset);
        }
        let flow = take(offset, &line);
        offset += line.len() as u64;
        if flow.is_break() {
            return Ok(offset);
        }
    }
}

fn too_long(offset: u64) -> io::Error {
    io::Error::other(format!("the line at byte {offset} is over the limit of {} MiB", LINE_LIMIT >> 20))
}

/// Searches `within` from its end for a line that holds `needle` and that `accept` takes, and returns the line's offset.
pub fn find_last(
    file: &mut (impl Read + Seek),
    within: Range<u64>,
    needle: &str,
    mut accept: impl FnMut(u64, &[u8]) -> bool,
) -> io::Result<Option<u64>> {
    let finder = memmem::Finder::new(needle);
    let (mut chunk, mut end, mut length) = (Vec::new(), within.end, CHUNK);
    while end > within.start {
        let start = end.saturating_sub(length).max(within.start);
        chunk.resize((end - start) as usize, 0);
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut chunk)?;
        // The chunk's first line is partial, and is left for the next chunk.
        let first_whole = match memchr::memchr(b'\n', &chunk[..chunk.len() - 1]) {
            _ if start == within.start => 0,
            Some(newline) => newline + 1,
            None if length < LINE_LIMIT => {
                length *= 4;
                continue;
            }
            None => return Err(too_long(start)),
        };
        let lines = &chunk[first_whole..];
        let hits: Vec<usize> = finder.find_iter(lines).collect();
        let mut tried_from = lines.len();
        for hit in hits.into_iter().rev() {
            if hit >= tried_from {
                continue;
            }
            tried_from = memchr::memrchr(b'\n', &lines[..hit]).map_or(0, |newline| newline + 1);
            let line_end = memchr::memchr(b'\n', &lines[hit..]).map_or(lines.len(), |newline| hit + newline);
            let offset = start + (first_whole + tried_from) as u64;
            if accept(offset, &lines[tried_from..line_end]) {
                return Ok(Some(offset));
            }
        }
        end = start + first_whole as u64;
        length = CHUNK;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_of(text: &str) -> (Vec<String>, u64) {
        let mut lines = Vec::new();
        let end = read_lines(text.as_bytes(), 0, |_, line| {
            lines.push(String::from_utf8_lossy(line).trim().to_owned());
            ControlFlow::Continue(())
        });
        (lines, end.unwrap())
    }

    #[test]
    fn a_half_written_last_line_waits_and_a_whole_one_does_not() {
        assert_eq!(lines_of("{}\n{\"a\":"), (vec!["{}".to_owned()], 3));
        assert_eq!(lines_of("{}\n{\"a\":1}").1, 10);
    }

    #[test]
    fn a_pretty_printed_record_is_one_line() {
        assert_eq!(lines_of("{\n  \"a\": 1\n}\n{}\n").0, ["{\n  \"a\": 1\n}", "{}"]);
    }

    #[test]
    fn the_last_accepted_line_is_found_across_chunks() {
        let text = format!("mark yes\n{} mark yes\n{}mark no\n", "x".repeat(200_000), "filler\n".repeat(30_000));
        let accept = |_, line: &[u8]| line.ends_with(b"yes");
        assert_eq!(find_last(&mut io::Cursor::new(&text), 0..text.len() as u64, "mark", accept).unwrap(), Some(9));
        assert_eq!(find_last(&mut io::Cursor::new(&text), 0..9, "mark", accept).unwrap(), Some(0));
        assert_eq!(find_last(&mut io::Cursor::new(&text), 0..text.len() as u64, "absent", accept).unwrap(), None);
    }
}
