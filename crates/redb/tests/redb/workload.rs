//! Seeded transactions, done to a database and to a map alike.

use std::collections::BTreeMap;

use fastrand::Rng;
use numapool_redb::Backend;
use redb::{
    Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction,
};

pub(crate) type Model = BTreeMap<u64, Vec<u8>>;

pub(crate) const TABLE: TableDefinition<u64, &[u8]> = TableDefinition::new("table");
const KEYS: u64 = 400;

/// With no cache of redb's own, every access goes to the pool.
pub(crate) fn database(backend: Backend) -> Result<Database, DatabaseError> {
    Database::builder().set_cache_size(0).create_with_backend(backend)
}

/// Makes `count` changes, and gives the model as it is if they are committed.
pub(crate) fn change(
    transaction: &WriteTransaction,
    model: &Model,
    rng: &mut Rng,
    count: usize,
) -> Result<Model, redb::Error> {
    let (mut table, mut model) = (transaction.open_table(TABLE)?, model.clone());
    for _ in 0..count {
        let key = rng.u64(..KEYS);
        let (found, expected) = if rng.u8(..4) == 0 {
            (table.remove(key)?, model.remove(&key))
        } else {
            let longest = if rng.u8(..8) == 0 { 8000 } else { 200 };
            let value = rng.u64(..).to_le_bytes().repeat(rng.usize(..longest));
            (table.insert(key, &*value)?, model.insert(key, value))
        };
        assert!(found.map(|value| value.value().to_vec()) == expected, "key {key}");
    }
    Ok(model)
}

pub(crate) fn commit(db: &Database, model: &mut Model, rng: &mut Rng, count: usize) {
    let transaction = db.begin_write().unwrap();
    *model = change(&transaction, model, rng, count).unwrap();
    transaction.commit().unwrap();
}

pub(crate) fn contents(db: &impl ReadableDatabase) -> Model {
    let table = match db.begin_read().unwrap().open_table(TABLE) {
        Err(redb::TableError::TableDoesNotExist(_)) => return Model::new(),
        table => table.unwrap(),
    };
    let entries = table.iter().unwrap().map(Result::unwrap);
    entries.map(|(key, value)| (key.value(), value.value().to_vec())).collect()
}
