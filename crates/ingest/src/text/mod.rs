//! Delimited text and JSON. One reader cuts a file into pieces of whole records, which any thread
//! may then convert.

mod csv;
mod decode;
mod header;
mod json;
mod stream;

use windrow_extent::{Progress, map_limited};

use self::stream::{Piece, Stream};
use crate::convert::{Context, Converted};
use crate::input::Input;
use crate::{Format, Result};

/// How one file's text is laid out.
trait Syntax: Sync {
    /// Takes the next whole records from `stream`.
    fn cut(&self, stream: &mut Stream) -> Result<Option<Piece>>;

    fn convert(&self, piece: &Piece, context: &Context) -> Result<Converted>;
}

/// What was found in a file apart from its rows.
#[derive(Default)]
pub(crate) struct Found {
    /// Something that the user should know about how it was read.
    pub(crate) note: Option<String>,
    /// The names that were made up for columns without one.
    pub(crate) unnamed: Vec<String>,
}

/// Converts the pieces of `input` whose numbers are `wanted`. The cuts are the same on each call.
/// `by_position` names the columns of a file without a header.
pub(crate) fn convert(
    input: &Input,
    context: &Context,
    by_position: &[String],
    wanted: &(dyn Fn(usize) -> bool + Sync),
    progress: &dyn Progress,
) -> Result<(Vec<Option<Converted>>, Found)> {
    let mut stream = Stream::open(input, context, progress)?;
    let mut found = Found::default();
    let syntax: Box<dyn Syntax> = match input.format {
        Format::Csv => Box::new(header::read(&mut stream, context, by_position, &mut found)?),
        _ => Box::new(json::Objects::at(&mut stream)?),
    };
    stream.skip_loaded()?;
    let pieces = std::iter::from_fn(|| syntax.cut(&mut stream).transpose()).enumerate();
    let converted = map_limited(pieces, u64::MAX, |(index, piece)| {
        let piece = piece?;
        wanted(index).then(|| Converted::settled(|| syntax.convert(&piece, context))).transpose()
    })?;
    Ok((converted, found))
}
