//! The pragmas that resize the pool and estimate its misses.

use crate::support::{Scratch, assert_intact, one, run, stat};

const ROWS: &str = "CREATE TABLE t(x); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n \
    WHERE i < 1500) INSERT INTO t SELECT zeroblob(3000) FROM n";
const SCAN: &str = "SELECT sum(length(hex(x))) FROM t";

isolated! {
    fn a_pragma_resizes_the_pool_under_an_open_query() {
        let scratch = Scratch::new();
        let db = scratch.pooled_with("pool_size=1MiB&pool_max_size=16MiB");
        run(&db, ROWS);
        assert_eq!(one::<String>(&db, "PRAGMA numapool_size = '16 MiB'"), "16777216");
        assert_eq!((stat::<u64>("size"), stat::<u64>("max_size")), (16 << 20, 16 << 20));
        assert_eq!(one::<u64>(&db, SCAN), 9_000_000);

        let mut query = db.prepare("SELECT length(hex(x)) FROM t").unwrap();
        let mut rows = query.query_map([], |row| row.get::<_, u64>(0)).unwrap().map(Result::unwrap);
        assert_eq!(rows.by_ref().take(1400).sum::<u64>(), 8_400_000);
        // The query's pages are pinned, and may hold the shrink up.
        let other = scratch.pooled_with("");
        if let Err(error) = other.query_row("PRAGMA numapool_size = 262144", [], |_| Ok(())) {
            assert!(error.to_string().contains("a guard or a pin"), "{error}");
        }
        assert!(stat::<u64>("size") < 8 << 20);
        assert_eq!(rows.sum::<u64>(), 600_000);
        assert_eq!(one::<String>(&other, "PRAGMA Numapool_Size = '256k'"), "262144");
        assert_eq!(one::<String>(&db, "PRAGMA numapool_size"), "262144");
        assert_intact(&db);

        for (pragma, words) in [
            ("numapool_size = '17MiB'", "max-size"),
            ("numapool_size = 'lots'", "\"lots\" is not"),
            ("numapool_estimate = 'maybe'", "on or off"),
            ("numapool_sise = 1", "no pragma numapool_sise"),
        ] {
            let error = db.execute_batch(&format!("PRAGMA {pragma}")).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }

    fn the_estimates_say_what_more_memory_would_buy() {
        let scratch = Scratch::new();
        run(&scratch.stock(), ROWS);
        let db = scratch.pooled_with("pool_size=2MiB");
        assert_eq!(one::<u64>(&db, "SELECT count(*) FROM numapool_estimates"), 0);
        assert_eq!(one::<String>(&db, "PRAGMA numapool_estimate = on"), "1");
        (0..10).for_each(|_| assert_eq!(one::<u64>(&db, SCAN), 9_000_000));
        let at = |mib: u64| {
            one::<f64>(
                &db,
                &format!("SELECT miss_ratio FROM numapool_estimates WHERE size = {mib} << 20"),
            )
        };
        assert!(at(8) < at(1) / 4.0, "{} and {}", at(8), at(1));
    }
}
