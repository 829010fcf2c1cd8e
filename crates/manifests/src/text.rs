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
    // Without a mark, UTF-16 shows in the zero half of its first character, which is ASCII in our formats.
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => decode_utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => decode_utf16(bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).ok(),
    };
    let text = text
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| Error::new("not UTF-8 or UTF-16 text; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub(crate) fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}
