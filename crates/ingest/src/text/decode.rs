//! A file's bytes as UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::input::head_of;

/// Decodes by the byte order mark, or else by `encoding`. UTF-8 passes unchecked, because each
/// piece checks its own.
pub(super) fn as_utf8<'a>(
    mut bytes: Box<dyn Read + Send + 'a>,
    encoding: Option<&'static Encoding>,
) -> io::Result<Box<dyn Read + Send + 'a>> {
    let head = head_of(&mut bytes, 3)?;
    let (encoding, mark) = Encoding::for_bom(&head).unwrap_or((encoding.unwrap_or(UTF_8), 0));
    let bytes = Cursor::new(head[mark..].to_vec()).chain(bytes);
    if encoding == UTF_8 {
        return Ok(Box::new(bytes));
    }
    let decoder = Some(encoding.new_decoder_without_bom_handling());
    // The buffer gives the decoder room for a whole character on each call.
    Ok(Box::new(BufReader::new(Decoded { bytes: BufReader::new(bytes), decoder })))
}

/// Fails on bytes that are not text, where a replacement character would lose them.
struct Decoded<R> {
    bytes: R,
    decoder: Option<Decoder>,
}

impl<R: BufRead> Read for Decoded<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let bytes = self.bytes.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, out, is_last);
            if let DecoderResult::Malformed(..) = result {
                return Err(io::Error::other(format!(
                    "it is not valid {}",
                    decoder.encoding().name()
                )));
            }
            self.bytes.consume(read);
            self.decoder.take_if(|_| is_last);
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
