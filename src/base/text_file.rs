//! Reads a text file, however an editor or a shell saved it.
//!
//! The file may be UTF-8 or UTF-16 in either byte order, with or without a byte order mark, and
//! its lines may end in LF, CRLF or CR. An error is a clause for the caller's own message, as in
//! "cannot read `a.md`: there is no such file".

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The size of the largest file that flow reads as text.
pub const MAX_FILE_BYTES: u64 = 8 << 20;

/// Reads a file as text that has no byte order mark, and whose lines end in `\n`.
pub fn read_text(path: &Path) -> Result<String, String> {
    let file = std::fs::File::open(path).map_err(|error| describe_io_error(&error))?;
    read_text_from(file)
}

/// Does what [`read_text`] does, for bytes from elsewhere, such as standard input or a commit.
pub fn read_text_from(reader: impl Read) -> Result<String, String> {
    let mut bytes = Vec::new();
    reader
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| describe_io_error(&error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err("it is over the limit of 8 MiB".to_owned());
    }
    let encoding = encoding_of(&bytes);
    let text = encoding
        .decode_without_bom_handling_and_without_replacement(&bytes)
        .ok_or_else(|| describe_invalid_text(encoding, &bytes))?;
    Ok(normalize_line_endings(text.trim_start_matches('\u{feff}')))
}

fn encoding_of(bytes: &[u8]) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return encoding;
    }
    // encoding_rs recognises UTF-16 only by its byte order mark. Without one, it shows in the zero
    // bytes of the first two characters, provided that those are ASCII or Latin-1.
    match bytes {
        [1..=0xff, 0, 1..=0xff, 0, ..] => UTF_16LE,
        [0, 1..=0xff, 0, 1..=0xff, ..] => UTF_16BE,
        _ => UTF_8,
    }
}

/// Ends every line with `\n`. A lone `\r` ends a line only in a text that has no `\n` at all.
fn normalize_line_endings(text: &str) -> String {
    if text.contains('\n') {
        text.replace("\r\n", "\n")
    } else {
        text.replace('\r', "\n")
    }
}

fn describe_io_error(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "there is no such file".to_owned(),
        io::ErrorKind::IsADirectory => "it is a folder".to_owned(),
        _ => error.to_string(),
    }
}

fn describe_invalid_text(encoding: &'static Encoding, bytes: &[u8]) -> String {
    if encoding != UTF_8 {
        return "it is not valid UTF-16; save it as UTF-8".to_owned();
    }
    let valid = &bytes[..Encoding::utf8_valid_up_to(bytes)];
    let line = valid.iter().filter(|byte| **byte == b'\n').count() + 1;
    format!("line {line} is not valid UTF-8; save the file as UTF-8")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "é: Привет 世界 👩‍💻\nend\n";
    const BYTE_ORDER_MARK: &str = "\u{feff}";

    fn read(bytes: impl AsRef<[u8]>) -> Result<String, String> {
        read_text_from(bytes.as_ref())
    }

    fn utf16_in_both_byte_orders(text: &str) -> [Vec<u8>; 2] {
        [
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ]
    }

    #[test]
    fn utf8_and_utf16_are_read_with_any_number_of_byte_order_marks() {
        for marks in 0..=2 {
            let marked = BYTE_ORDER_MARK.repeat(marks) + TEXT;
            assert_eq!(read(&marked).unwrap(), TEXT);
            for bytes in utf16_in_both_byte_orders(&marked) {
                assert_eq!(read(bytes).unwrap(), TEXT);
            }
        }
    }

    #[test]
    fn a_byte_order_mark_inside_the_text_stays() {
        assert_eq!(read("a\u{feff}b").unwrap(), "a\u{feff}b");
    }

    #[test]
    fn a_file_that_holds_at_most_a_byte_order_mark_is_empty() {
        assert_eq!(read("").unwrap(), "");
        assert_eq!(read(BYTE_ORDER_MARK).unwrap(), "");
        for bytes in utf16_in_both_byte_orders(BYTE_ORDER_MARK) {
            assert_eq!(read(bytes).unwrap(), "");
        }
    }

    #[test]
    fn windows_and_classic_mac_line_endings_become_newlines() {
        assert_eq!(read("a\r\nb\nc\r\n").unwrap(), "a\nb\nc\n");
        assert_eq!(read("a\rb\r").unwrap(), "a\nb\n");
    }

    #[test]
    fn a_lone_carriage_return_stays_in_a_file_that_has_newlines() {
        assert_eq!(read("10%\r20%\n").unwrap(), "10%\r20%\n");
    }

    #[test]
    fn control_characters_stay() {
        assert_eq!(read("ab\0\x1a").unwrap(), "ab\0\x1a");
    }

    #[test]
    fn invalid_utf8_is_refused_with_its_line() {
        let expected = "line 2 is not valid UTF-8; save the file as UTF-8";
        assert_eq!(read(b"a\ncaf\xe9\nb\n").unwrap_err(), expected);
        assert_eq!(read(b"\xef\xbb\xbfa\ncaf\xe9").unwrap_err(), expected);
    }

    #[test]
    fn utf16_with_an_odd_length_or_a_lone_surrogate_is_refused() {
        let expected = "it is not valid UTF-16; save it as UTF-8";
        assert_eq!(read(b"\xff\xfea\0b").unwrap_err(), expected);
        assert_eq!(read(b"\xff\xfe\0\xd8a\0").unwrap_err(), expected);
        assert_eq!(read(b"\xfe\xff\0a\xd8\0").unwrap_err(), expected);
    }

    #[test]
    fn a_file_is_read_up_to_the_size_limit() {
        let largest = "a".repeat(MAX_FILE_BYTES as usize);
        assert!(read(&largest).is_ok());
        let error = read(largest + "a").unwrap_err();
        assert_eq!(error, "it is over the limit of 8 MiB");
    }
}
