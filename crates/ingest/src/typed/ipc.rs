//! Arrow IPC, as a file or a stream. The library's readers allocate whatever a length says, so
//! messages are checked here against the file and the memory limit before it decodes them.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::compute::take;
use arrow::datatypes::Schema;
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::FileDecoder;
use arrow::ipc::{Block, Message, MessageHeader, MetadataVersion, root_as_footer, root_as_message};
use windrow_extent::{ExtentError, conform, guard};
use windrow_model::text::size;
use windrow_model::{ColumnType, TimeUnit};

use super::Columns;
use crate::Result;
use crate::convert::Context;
use crate::input::Input;
use crate::staged::{Group, Staged};

const MAGIC: &[u8] = b"ARROW1";
const CONTINUATION: [u8; 4] = [0xFF; 4];

type Read<T> = std::result::Result<T, String>;

struct Messages {
    file: File,
    length: u64,
    /// What one message may take once it is decompressed.
    most_bytes: u64,
}

impl Messages {
    fn bytes(&self, start: u64, length: u64) -> Read<Buffer> {
        if start.checked_add(length).is_none_or(|end| end > self.length) {
            return Err("it is cut short".to_owned());
        }
        self.check_size(length)?;
        let mut buffer = MutableBuffer::from_len_zeroed(length as usize);
        self.file.read_exact_at(&mut buffer, start).map_err(|error| error.to_string())?;
        Ok(buffer.into())
    }

    fn check_size(&self, bytes: u64) -> Read<()> {
        match bytes <= self.most_bytes {
            true => Ok(()),
            false => Err(format!("a batch takes {}, over half of --memory", size(bytes))),
        }
    }

    fn length_at(&self, start: u64) -> Read<u64> {
        Ok(u32::from_le_bytes(self.bytes(start, 4)?.as_chunks().0[0]).into())
    }

    /// The message at `start` with its body, or `None` at the end of a stream.
    fn at(&self, start: u64) -> Read<Option<(Block, Buffer)>> {
        if start == self.length {
            return Ok(None);
        }
        let prefix = if *self.bytes(start, 4)? == CONTINUATION { 8 } else { 4 };
        let length = self.length_at(start + prefix - 4)?;
        if length == 0 {
            return Ok(None);
        }
        let metadata = self.bytes(start + prefix, length)?;
        let message = root_as_message(&metadata).map_err(|_| "a message is corrupt")?;
        let (head, body) = (prefix + length, message.bodyLength());
        let whole = self.bytes(start, head.saturating_add(body as u64))?;
        self.check_size(expanded_size(&message, &whole[head as usize..]))?;
        Ok(Some((Block::new(start as i64, head as i32, body), whole)))
    }

    /// The schema, and where each message starts if a footer says so.
    fn footer(&self) -> Read<Option<(Schema, Vec<u64>)>> {
        if !self.bytes(0, 8)?.starts_with(MAGIC) {
            return Ok(None);
        } else if self.length < 18 || *self.bytes(self.length - 6, 6)? != *MAGIC {
            return Err("it is cut short".to_owned());
        }
        let length = self.length_at(self.length - 10)?;
        let bytes = self.bytes((self.length - 10).wrapping_sub(length), length)?;
        let footer = root_as_footer(&bytes).map_err(|_| "its footer is corrupt")?;
        let blocks =
            [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten();
        let schema = fb_to_schema(footer.schema().ok_or("it has no schema")?);
        Ok(Some((schema, blocks.map(|block| block.offset() as u64).collect())))
    }
}

/// At least what decoding a message allocates. A compressed buffer starts with its full length.
fn expanded_size(message: &Message, body: &[u8]) -> u64 {
    let batch =
        message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
    let buffers =
        batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
    let length = |buffer: &arrow::ipc::Buffer| {
        let bytes =
            body.get(buffer.offset() as usize..).filter(|_| buffer.length() > 0)?.first_chunk()?;
        Some(i64::from_le_bytes(*bytes).max(0) as u64)
    };
    let rows = batch.map_or(0, |batch| batch.length() as u64);
    buffers.into_iter().flatten().filter_map(length).fold(rows / 8, u64::saturating_add)
}

fn message_of(bytes: &[u8]) -> Read<Message<'_>> {
    let start = if bytes.starts_with(&CONTINUATION) { 8 } else { 4 };
    root_as_message(&bytes[start..]).map_err(|error| error.to_string())
}

pub(super) fn stage(input: &Input, context: &Context) -> Result<(Columns, Staged)> {
    let file = File::open(&input.path).map_err(ExtentError::io("open", &input.name))?;
    let length = file.metadata().map_err(ExtentError::io("open", &input.name))?.len();
    let messages = Messages { file, length, most_bytes: context.memory / 2 };
    let unreadable = |problem| {
        input
            .place()
            .refuse(format!("it is not a readable Arrow file ({problem}); was it copied whole?"))
    };
    let end_of = |block: &Block| {
        block.offset() as u64 + block.metaDataLength() as u64 + block.bodyLength() as u64
    };

    let mut next = 0;
    let (schema, mut listed) = guard(|| match messages.footer()? {
        Some((schema, starts)) => Read::Ok((schema, Some(starts.into_iter()))),
        None => {
            let (block, bytes) = messages.at(0)?.ok_or("it has no schema")?;
            next = end_of(&block);
            Ok((
                fb_to_schema(message_of(&bytes)?.header_as_schema().ok_or("it has no schema")?),
                None,
            ))
        }
    })
    .map_err(unreadable)?;
    let mut columns = Columns::default();
    schema.fields().iter().try_for_each(|field| columns.add(input, field, None))?;

    // Version 1 stands for any.
    let (mut decoder, mut groups) =
        (FileDecoder::new(Arc::new(schema), MetadataVersion::V1), Vec::new());
    while let Some(start) = listed.as_mut().map_or(Some(next), Iterator::next) {
        let Some((block, bytes)) = messages.at(start).map_err(unreadable)? else { break };
        next = end_of(&block);
        let batch = guard(|| {
            match message_of(&bytes)?.header_type() {
                MessageHeader::DictionaryBatch => {
                    decoder.read_dictionary(&block, &bytes).map(|()| None)
                }
                _ => decoder.read_record_batch(&block, &bytes),
            }
            .map_err(|error| error.to_string())
        });
        if let Some(batch) = batch.map_err(unreadable)? {
            keep(input, &batch, &columns, context, &mut groups)?;
        }
    }
    Ok((columns, Staged { name: input.name.clone(), spill: context.spill.clone(), groups }))
}

/// Keeps a batch as groups of about a piece each, in buffers of their own.
fn keep(
    input: &Input,
    batch: &RecordBatch,
    columns: &Columns,
    context: &Context,
    groups: &mut Vec<Arc<Group>>,
) -> Result<()> {
    let bytes: usize = batch
        .columns()
        .iter()
        .filter_map(|array| array.to_data().get_slice_memory_size().ok())
        .sum();
    let step = (context.piece_bytes() / bytes.div_ceil(batch.num_rows().max(1)).max(64)).max(1);
    for start in (0..batch.num_rows()).step_by(step) {
        let mut group = Group { rows: step.min(batch.num_rows() - start), ..Group::default() };
        let rows = UInt32Array::from_iter_values(start as u32..(start + group.rows) as u32);
        for (array, column) in batch.columns().iter().zip(&columns.schema.columns) {
            let kind = match columns.precise.contains(&column.name) {
                true => &ColumnType::Datetime(TimeUnit::Nanos),
                false => &column.kind,
            };
            let own = guard(|| own_text(conform(take(array, &rows, None)?, kind)?));
            let own = own.map_err(|problem| {
                input
                    .place()
                    .in_column(&column.name)
                    .refuse(format!("{problem}; convert the column"))
            })?;
            group.columns.insert(column.name.as_str().into(), context.spill.keep(own)?);
        }
        groups.push(Arc::new(group));
    }
    Ok(())
}

/// Text without the dictionary or the buffers of the rest of its batch.
fn own_text(array: ArrayRef) -> std::result::Result<ArrayRef, arrow::error::ArrowError> {
    match array.as_any_dictionary_opt().is_some() || array.as_string_view_opt().is_some() {
        true => arrow::compute::cast(&array, &arrow::datatypes::DataType::Utf8),
        false => Ok(array),
    }
}
