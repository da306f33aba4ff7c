//! Makes the examples in the README and in `docs/` run as doc tests.

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../../", $path))]
            mod $name {}
        )*

        #[test]
        fn every_page_is_listed() {
            let docs = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap();
            for name in docs.map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
                let path = format!("docs/{name}");
                assert!(!name.ends_with(".md") || [$($path),*].contains(&&*path), "{path} is not listed");
            }
        }
    };
}

pages! {
    readme = "README.md",
    architecture = "docs/architecture.md",
    r#async = "docs/async.md",
    balancing = "docs/balancing.md",
    formats = "docs/formats.md",
    commands = "docs/commands.md",
    concepts = "docs/concepts.md",
    configuration = "docs/configuration.md",
    durability = "docs/durability.md",
    embedding = "docs/embedding.md",
    moves = "docs/moves.md",
    operating = "docs/operating.md",
    performance = "docs/performance.md",
    resizing = "docs/resizing.md",
    sqlite = "docs/sqlite.md",
    testing = "docs/testing.md",
}
