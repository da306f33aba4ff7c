//! A parquet file, read by the `parquet` crate through the cache.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::data_type::{ByteArrayType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::record::Row;
use parquet::schema::parser::parse_message_type;
use tokio::runtime::{Handle, Runtime};

use crate::support::{PAGE, Spy, both_kinds, path, pool};

const GROUPS: i64 = 4;
const ROWS_PER_GROUP: i64 = 3000;

fn write_file() -> Result<Bytes> {
    let schema =
        parse_message_type("message m { required int64 id; required binary name (UTF8); }")?;
    let properties = WriterProperties::builder().set_data_page_row_count_limit(1024).build();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), properties.into())?;
    for first in (0..GROUPS).map(|group| group * ROWS_PER_GROUP) {
        let ids = Vec::from_iter(first..first + ROWS_PER_GROUP);
        let names = Vec::from_iter(ids.iter().map(|id| format!("row {id}").into_bytes().into()));
        let mut group = writer.next_row_group()?;
        let mut column = group.next_column()?.unwrap();
        column.typed::<Int64Type>().write_batch(&ids, None, None)?;
        column.close()?;
        let mut column = group.next_column()?.unwrap();
        column.typed::<ByteArrayType>().write_batch(&names, None, None)?;
        column.close()?;
        group.close()?;
    }
    Ok(writer.into_inner()?.into())
}

struct Object {
    store: Arc<dyn ObjectStore>,
    runtime: Handle,
}

impl Length for Object {
    fn len(&self) -> u64 {
        self.runtime.block_on(self.store.head(&path())).unwrap().size
    }
}

impl ChunkReader for Object {
    type T = bytes::buf::Reader<Bytes>;

    /// It is used only for the footer and the headers of parquet's pages, which are short.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.get_bytes(start, 1024).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        let read = self.runtime.block_on(self.store.get_range(&path(), start..start + len as u64));
        read.map_err(|error| ParquetError::External(error.into()))
    }
}

fn rows(file: impl ChunkReader + 'static) -> Vec<Row> {
    let reader = SerializedFileReader::new(file).unwrap();
    reader.get_row_iter(None).unwrap().map(Result::unwrap).collect()
}

#[test]
fn it_has_the_same_rows_and_no_byte_is_fetched_twice() {
    let (runtime, file) = (Runtime::new().unwrap(), write_file().unwrap());
    let expected = rows(file.clone());
    assert!(expected.len() as i64 == GROUPS * ROWS_PER_GROUP && file.len() as u64 > 50 * PAGE);
    for make in both_kinds() {
        let spy = Arc::new(Spy::default());
        runtime.block_on(spy.put(&path(), file.clone().into())).unwrap();
        let store = Arc::new(make(&pool(1024), spy.clone()).unwrap());
        let object = || Object { store: store.clone(), runtime: runtime.handle().clone() };

        assert!(rows(object()) == expected);
        let fetched = spy.take_fetched();
        assert!(fetched.len() > 1 && fetched.is_sorted_by(|a, b| a.end <= b.start), "{fetched:?}");
        assert!(rows(object()) == expected);
        assert_eq!(spy.take_fetched(), []);
    }
}
