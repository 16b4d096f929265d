//! A file's text, taken a piece at a time.

use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;

use memchr::{memchr_iter, memchr2};
use parking_lot::Mutex;
use windrow_extent::Progress;
use windrow_model::text::size;

use super::decode::as_utf8;
use crate::Result;
use crate::convert::{Context, Records};
use crate::error::{Place, Position};
use crate::input::Input;
use crate::limits::most_record_bytes;

/// Enough to see how a file is laid out, and the least that is worth a thread.
const HEAD_BYTES: usize = 256 << 10;

pub(super) struct Stream<'a> {
    pub(super) input: &'a Input,
    encoding: Option<&'static encoding_rs::Encoding>,
    text: Box<dyn Read + Send + 'a>,
    /// Read, and not yet taken.
    pub(super) buffer: Vec<u8>,
    pub(super) is_all_read: bool,
    /// Of the buffer's first byte.
    line: u64,
    offset: u64,
    ends_lines_with_cr: bool,
    piece_bytes: usize,
    most_record_bytes: usize,
    /// For a syntax that nests: how many arrays the next piece starts in.
    pub(super) depth: usize,
}

impl<'a> Stream<'a> {
    /// Starts with at least a whole line in the buffer.
    pub(super) fn open(
        input: &'a Input,
        context: &Context,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let encoding = context.options.read.encoding;
        let (bytes, _) = input.expanded(input.size, |read| progress.advance(read))?;
        // A small file is still shared among the threads.
        let expected = input.size as usize * if input.is_compressed { 8 } else { 1 };
        let share = (expected / 2 / rayon::current_num_threads()).max(HEAD_BYTES);
        let mut stream = Self {
            input,
            encoding,
            text: as_utf8(bytes, encoding).map_err(|error| input.unreadable(error))?,
            buffer: Vec::new(),
            is_all_read: false,
            line: 1,
            offset: 0,
            ends_lines_with_cr: false,
            piece_bytes: share.min(context.piece_bytes()),
            most_record_bytes: most_record_bytes(context.memory),
            depth: 0,
        };
        stream.fill(HEAD_BYTES)?;
        if stream.buffer.iter().take(64).filter(|byte| **byte == 0).count() > 2 {
            let problem =
                "it is not UTF-8 text; give --encoding if it is UTF-16 without a byte order mark";
            return Err(input.place().refuse(problem));
        }
        let after_first_line =
            memchr2(b'\r', b'\n', &stream.buffer).map(|end| &stream.buffer[end..]);
        if let Some([b'\r', next, ..]) = after_first_line {
            stream.ends_lines_with_cr =
                !matches!(next, b'\n' | b'\r') || !stream.buffer.contains(&b'\n');
            stream.mend_line_ends(0);
        }
        Ok(stream)
    }

    fn mend_line_ends(&mut self, from: usize) {
        if self.ends_lines_with_cr {
            self.buffer[from..]
                .iter_mut()
                .filter(|byte| **byte == b'\r')
                .for_each(|byte| *byte = b'\n');
        }
    }

    fn fill(&mut self, length: usize) -> Result<()> {
        let before = self.buffer.len();
        if let Some(missing) = length.checked_sub(before).filter(|_| !self.is_all_read) {
            self.buffer.reserve_exact(missing);
            let read = self.text.by_ref().take(missing as u64).read_to_end(&mut self.buffer);
            self.is_all_read = read.map_err(|error| self.input.unreadable(error))? < missing;
            self.mend_line_ends(before);
        }
        Ok(())
    }

    /// The line of a byte in the buffer.
    pub(super) fn place(&self, at: usize) -> Place {
        self.input.place().at(Position::Line(self.line + lines_in(&self.buffer[..at])))
    }

    /// Reads on until `find` sees what it needs in the buffer, or the file ends.
    pub(super) fn read_until<T>(
        &mut self,
        mut find: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        loop {
            match find(self)? {
                None if self.is_all_read => return Ok(None),
                None if self.buffer.len() > self.most_record_bytes => {
                    return Err(self.place(0).refuse(format!(
                        "a row is over the limit of {}; is a quote or bracket not closed?",
                        size(self.most_record_bytes as u64)
                    )));
                }
                None => self
                    .fill((2 * self.buffer.len()).clamp(HEAD_BYTES, self.most_record_bytes + 1))?,
                found => return Ok(found),
            }
        }
    }

    /// The next piece. `whole_records` gives the length of those at the start of the buffer.
    pub(super) fn cut(
        &mut self,
        mut whole_records: impl FnMut(&mut Self) -> Result<usize>,
    ) -> Result<Option<Piece>> {
        self.fill(self.piece_bytes)?;
        let end = self.read_until(|stream| Ok(Some(whole_records(stream)?).filter(|end| *end > 0)));
        if end.is_err() {
            (self.buffer, self.is_all_read, self.depth) = (Vec::new(), true, 0);
        }
        Ok(end?.map(|end| self.take(end)))
    }

    pub(super) fn take(&mut self, length: usize) -> Piece {
        let rest = self.buffer[length..].to_vec();
        let mut bytes = std::mem::replace(&mut self.buffer, rest);
        bytes.truncate(length);
        let first_line = self.line;
        (self.line, self.offset) = (first_line + lines_in(&bytes), self.offset + length as u64);
        Piece {
            file: self.input.name.clone(),
            bytes,
            first_line,
            masked: Vec::new(),
            counted: Mutex::new((0, 0)),
        }
    }

    /// Passes over the text of the bytes that an earlier load took.
    pub(super) fn skip_loaded(&mut self) -> Result<()> {
        if self.input.loaded_bytes == 0 {
            return Ok(());
        }
        let (loaded, _) = self.input.expanded(self.input.loaded_bytes, |_| {})?;
        let length = as_utf8(loaded, self.encoding)
            .and_then(|mut text| io::copy(&mut text, &mut io::sink()));
        let length = length.map_err(|error| self.input.unreadable(error))?;
        let mut last = None;
        while self.offset < length && !(self.is_all_read && self.buffer.is_empty()) {
            self.fill(self.piece_bytes)?;
            last = self.take(self.buffer.len().min((length - self.offset) as usize)).bytes.pop();
        }
        self.fill(HEAD_BYTES)?;
        let is_between_records = matches!(last, None | Some(b'\n'))
            || matches!(self.buffer.first(), None | Some(b'\r' | b'\n'));
        if !is_between_records {
            return Err(self.place(0).refuse(
                "the file has grown since an earlier load took only the start of this line; \
                 copy the lines after it to a new file, or load it whole with --again",
            ));
        }
        Ok(())
    }
}

fn lines_in(bytes: &[u8]) -> u64 {
    memchr_iter(b'\n', bytes).count() as u64
}

/// Whole records.
pub(super) struct Piece {
    file: PathBuf,
    pub(super) bytes: Vec<u8>,
    first_line: u64,
    /// The places of quotes that are ordinary characters.
    pub(super) masked: Vec<usize>,
    /// The last byte whose line was asked for, and the lines before it.
    counted: Mutex<(usize, u64)>,
}

impl Piece {
    pub(super) fn as_text(&self) -> Result<&str> {
        str::from_utf8(&self.bytes).map_err(|error| {
            self.place(&(error.valid_up_to()..0)).refuse(
                "it is not UTF-8 text; name its encoding with --encoding, such as windows-1252",
            )
        })
    }
}

impl Records for Piece {
    fn place(&self, record: &Range<usize>) -> Place {
        let (known, lines) = &mut *self.counted.lock();
        match std::mem::replace(known, record.start) {
            earlier if earlier <= record.start => {
                *lines += lines_in(&self.bytes[earlier..record.start])
            }
            later => *lines -= lines_in(&self.bytes[record.start..later]),
        }
        Place::of(&self.file).at(Position::Line(self.first_line + *lines))
    }

    fn text(&self, record: &Range<usize>) -> String {
        String::from_utf8_lossy(&self.bytes[record.clone()]).into_owned()
    }
}
