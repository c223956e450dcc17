//! Writes the rows of one table into Parquet files, in bounded memory.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types;
use tempfile::NamedTempFile;

const GROUP_ROWS: usize = 1 << 16;
const GROUP_TEXT_BYTES: usize = 8 << 20;
/// A file's index stays in memory until the file ends.
const FILE_GROUPS: usize = 256;

/// Those that all engines read alike. Spark has no unsigned numbers and no times in nanoseconds.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Number,
    /// A number that is mostly a little more than the one before.
    Rising,
    Flag,
    Text,
}

pub type Columns = &'static [(&'static str, Kind)];
/// Its clones share their bytes.
pub type Text = ByteArray;

/// One of the few texts that most rows have. It is never freed, so its clones need no counting.
pub fn lasting(text: &str) -> Text {
    static KNOWN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let text = known.get(text).copied().unwrap_or_else(|| String::leak(text.into()));
    known.insert(text);
    Bytes::from_static(text.as_bytes()).into()
}

/// It has numbers, shared texts or copied ones, and never a mixture.
#[derive(Default)]
struct Column {
    numbers: Vec<i64>,
    texts: Vec<Text>,
    copied: Vec<u8>,
    /// Of the texts in `copied`.
    lengths: Vec<usize>,
    /// For each row, 0 if it is null and else 1.
    levels: Vec<i16>,
}

/// A row is a value for each column in turn, and then [`end_row`](Self::end_row).
pub struct Table {
    /// The files' path, without their number and ending.
    stem: PathBuf,
    layout: Columns,
    columns: Vec<Column>,
    next: usize,
    text_bytes: usize,
    files: usize,
    open: Option<(SerializedFileWriter<std::fs::File>, tempfile::TempPath)>,
}

impl Table {
    pub fn new(stem: PathBuf, layout: Columns) -> Self {
        let columns = layout.iter().map(|_| Column::default()).collect();
        Self { stem, layout, columns, next: 0, text_bytes: 0, files: 0, open: None }
    }

    #[inline(always)]
    fn cell(&mut self, is_known: bool) -> &mut Column {
        let column = &mut self.columns[self.next];
        self.next += 1;
        column.levels.push(is_known.into());
        column
    }

    /// One that does not fit 63 bits, which only damage gives, is null.
    #[inline(always)]
    pub fn maybe(&mut self, number: Option<impl TryInto<i64>>) -> &mut Self {
        let number = number.and_then(|number| number.try_into().ok());
        self.cell(number.is_some()).numbers.extend(number);
        self
    }

    /// Or a flag.
    #[inline(always)]
    pub fn number(&mut self, number: impl TryInto<i64>) -> &mut Self {
        self.maybe(Some(number))
    }

    #[inline(always)]
    pub fn text<'a>(&mut self, text: impl Into<Option<&'a Text>>) -> &mut Self {
        let text = text.into();
        self.text_bytes += text.map_or(0, Text::len);
        self.cell(text.is_some()).texts.extend(text.cloned());
        self
    }

    /// Slower than [`text`](Self::text), since it copies.
    pub fn string<'a>(&mut self, text: impl Into<Option<&'a str>>) -> &mut Self {
        self.bytes(text.into().map(str::as_bytes))
    }

    /// A [`string`](Self::string) that is known to be UTF-8.
    #[inline(always)]
    pub fn bytes(&mut self, text: Option<&[u8]>) -> &mut Self {
        self.text_bytes += text.map_or(0, <[u8]>::len);
        let column = self.cell(text.is_some());
        column.copied.extend_from_slice(text.unwrap_or_default());
        column.lengths.extend(text.map(<[u8]>::len));
        self
    }

    #[inline]
    pub fn end_row(&mut self) -> io::Result<()> {
        assert_eq!(std::mem::take(&mut self.next), self.columns.len());
        if self.columns[0].levels.len() >= GROUP_ROWS || self.text_bytes >= GROUP_TEXT_BYTES {
            self.write_group(false)?;
        }
        Ok(())
    }

    /// A table with no rows has a file too, since engines take the columns from one.
    pub fn finish(mut self) -> io::Result<()> {
        Ok(self.write_group(true)?)
    }

    fn write_group(&mut self, is_last: bool) -> Result<()> {
        let (mut writer, temporary) = self.open.take().map_or_else(|| self.create(), Ok)?;
        if !self.columns[0].levels.is_empty() {
            let mut group = writer.next_row_group()?;
            for (Column { numbers, texts, copied, lengths, levels }, (_, kind)) in
                self.columns.iter_mut().zip(self.layout)
            {
                let mut column = group.next_column()?.expect("the schema has it");
                let (known, all) = (Some(&levels[..]), Bytes::from(std::mem::take(copied)));
                let mut rest = all.clone();
                texts.extend(lengths.drain(..).map(|length| Text::from(rest.split_to(length))));
                drop(rest);
                match kind {
                    Kind::Text => column.typed::<ByteArrayType>().write_batch(texts, known, None),
                    Kind::Flag => {
                        let flags = Vec::from_iter(numbers.iter().map(|&number| number != 0));
                        column.typed::<BoolType>().write_batch(&flags, known, None)
                    }
                    _ => column.typed::<Int64Type>().write_batch(numbers, known, None),
                }?;
                column.close()?;
                numbers.clear();
                texts.clear();
                levels.clear();
                *copied = all.into();
                copied.clear();
            }
            group.close()?;
        }
        self.text_bytes = 0;
        if is_last || writer.flushed_row_groups().len() == FILE_GROUPS {
            writer.close()?;
            let mut path = self.stem.clone().into_os_string();
            path.push(format!(".{}.parquet", self.files));
            temporary.persist(path).map_err(|failure| failure.error)?;
            self.files += 1;
        } else {
            self.open = Some((writer, temporary));
        }
        Ok(())
    }

    /// Under a name that engines pass over, and for its owner alone.
    fn create(&self) -> Result<(SerializedFileWriter<std::fs::File>, tempfile::TempPath)> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_data_page_row_count_limit(GROUP_ROWS)
            .set_write_batch_size(8 << 10)
            .set_offset_index_disabled(true)
            .set_statistics_enabled(EnabledStatistics::None);
        let mut fields = Vec::new();
        for &(name, kind) in self.layout {
            let (physical, logical) = match kind {
                Kind::Number | Kind::Rising => (Type::INT64, None),
                Kind::Flag => (Type::BOOLEAN, None),
                Kind::Text => (Type::BYTE_ARRAY, Some(LogicalType::String)),
            };
            if physical == Type::INT64 {
                properties = properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
            }
            if kind == Kind::Rising {
                // With them, a query for a stretch of time skips the other groups.
                properties =
                    properties.set_column_statistics_enabled(name.into(), EnabledStatistics::Chunk);
            }
            let field = types::Type::primitive_type_builder(name, physical);
            let field = field.with_repetition(Repetition::OPTIONAL).with_logical_type(logical);
            fields.push(Arc::new(field.build()?));
        }
        let schema = types::Type::group_type_builder("schema").with_fields(fields).build()?;
        let (file, path) = NamedTempFile::new_in(self.stem.with_file_name(""))?.into_parts();
        Ok((SerializedFileWriter::new(file, schema.into(), properties.build().into())?, path))
    }
}
