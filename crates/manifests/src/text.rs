//! Turns the bytes that editors and shells save into UTF-8 with plain line feeds.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, MAX_BYTES};

/// Reads a file, or a pipe, through [`decode_text`].
pub fn read_text(path: impl AsRef<Path>) -> Result<String, Error> {
    let path = path.as_ref();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::io("cannot read the file", error))
        .and_then(|_| decode_text(&bytes))
        .map_err(|error| error.within(path.display()))
}

/// Decodes up to 16 MiB of UTF-8 or UTF-16, drops the byte-order mark and turns CRLF into LF.
pub fn decode_text(bytes: &[u8]) -> Result<String, Error> {
    if bytes.len() > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(Error::new(format!(
            "larger than {limit} MiB; check that it is the right file, or split it"
        )));
    }
    let text = match utf16_unit(bytes) {
        Some(unit) => decode_utf16(bytes, unit),
        None => String::from_utf8(bytes.to_vec()).ok(),
    };
    let text = text
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| Error::new("not UTF-8 or UTF-16 text; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Text from whatever was saved or pasted: UTF-8 or UTF-16, with or without a mark, CRLF, or a margin of spaces or `>`.
pub fn decode_pasted(bytes: Vec<u8>) -> String {
    let wide = utf16_unit(&bytes).and_then(|unit| decode_utf16(&bytes, unit));
    let lossy = |error: std::string::FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into_owned();
    let mut text = wide.unwrap_or_else(|| String::from_utf8(bytes).unwrap_or_else(lossy));
    if !text.is_ascii() {
        text = text.replace('\u{feff}', "").replace('\u{a0}', " ");
    }
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    let is_margin = |c: char| c == ' ' || c == '\t' || c == '>';
    let mut margin = usize::MAX;
    for line in text.lines().filter(|line| !line.chars().all(is_margin)) {
        margin = margin.min(line.len() - line.trim_start_matches(is_margin).len());
        if margin == 0 {
            return text;
        }
    }
    text.lines().flat_map(|line| [line.get(margin..).unwrap_or_default(), "\n"]).collect()
}

/// How to read two bytes, if the text is UTF-16.
fn utf16_unit(bytes: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    // Without a mark, UTF-16 shows in the zero half of its first character, which is ASCII in our formats.
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => return None,
    };
    Some(unit)
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}
