//! What the columns of a trace are taken to mean.

use std::collections::HashSet;

use numapool_sim::{Error, Reading, Trace};

/// The requests, the different pages among them, and how they were read.
fn read(text: impl AsRef<[u8]>, columns: &str) -> Result<(usize, usize, Reading), Error> {
    let mut trace = Trace::new(text.as_ref())?;
    if !columns.is_empty() {
        trace = trace.columns(columns.parse()?);
    }
    let mut pages = Vec::new();
    for run in &mut trace {
        let run = run?;
        pages.extend(run.pages.map(|page| (run.volume, page)));
    }
    Ok((pages.len(), HashSet::<_>::from_iter(pages).len(), trace.reading().unwrap()))
}

#[track_caller]
fn counts(text: impl AsRef<[u8]>, columns: &str) -> (usize, usize) {
    read(text, columns).map(|(requests, pages, _)| (requests, pages)).unwrap()
}

#[test]
fn the_usual_names_of_files_keep_pages_apart() {
    let names = "filename file_name path table relname relfilenode relation_id space_id device_id \
        VolumeID DiskNumber dev inode LUN ASU relforknumber reltablespace db object_id fd";
    for name in names.split(' ') {
        assert_eq!(counts(format!("{name},page\n1,7\n2,7\n1,7\n"), ""), (3, 2), "{name}");
    }
}

#[test]
fn the_usual_names_of_lengths_are_read_in_their_units() {
    let bytes = ["request_size", "nbytes", "size_in_bytes", "length_bytes", "IO Size", "Size (B)"];
    let others = [("nr_sectors", 128), ("Size (sectors)", 128), ("len_kb", 64), ("num_pages", 8)];
    for (name, length) in bytes.map(|name| (name, 65536)).into_iter().chain(others) {
        assert_eq!(counts(format!("offset,{name}\n8192,{length}\n"), ""), (8, 8), "{name}");
    }
}

#[test]
fn published_layouts_are_read_by_their_header_or_by_numbers() {
    let cases = [
        (
            "Timestamp,Hostname,DiskNumber,Type,Offset,Size,ResponseTime",
            "file=2,file=3,offset=5,bytes=6",
            "1,web,0,Read,0,16384,9\n2,usr,0,Read,0,512,9\n3,web,1,Write,0,512,9\n4,web,0,Read,8192,512,9",
        ),
        (
            "device_id,opcode,offset,length,timestamp",
            "file=1,offset=3,bytes=4",
            "0,R,0,24576,1\n1,W,0,4096,2\n0,R,8192,4096,3",
        ),
        (
            "ASU,LBA,Size,Opcode,Timestamp",
            "file=1,sector=2,bytes=3",
            "0,0,24576,r,0.1\n1,0,512,w,0.2\n0,16,512,r,0.3",
        ),
        (
            "timestamp,anonymized key,key size,value size,client id,operation,TTL",
            "key=2",
            "0,a:b,3,9,1,get,0\n0,A:b,3,9,1,get,0\n0,007,3,9,1,get,0\n1,7,1,9,2,set,5\n1,a:b,3,9,2,get,0",
        ),
        (
            "op_time,key,key_size,op,op_count,size",
            "key=2,repeat=5",
            "1,1e5,3,GET,2,9\n1,a,1,GET,1,9\n2,b,1,SET,1,9\n2,100000,6,GET,1,9",
        ),
        ("block_id io_offset io_size", "file=1,offset=2,bytes=3", "1 0 24576\n2 0 100\n1 8192 100"),
    ];
    for (header, numbers, rows) in cases {
        let headed = format!("{header}\n{rows}");
        assert_eq!(counts(&headed, ""), (5, 4), "{header}");
        assert_eq!(counts(&headed, numbers), (5, 4), "{header}");
        assert_eq!(counts(rows, numbers), (5, 4), "{header}");
        assert!(read(rows, "").unwrap_err().to_string().contains("--columns"), "{header}");
    }
}

#[test]
fn the_user_settles_what_names_do_not() {
    let tencent = "Timestamp,Offset,Size,IOType,VolumeID\n1,0,32,0,5\n2,16,8,1,5\n";
    assert_eq!(counts(tencent, "sector=Offset,sectors=Size"), (3, 2));
    assert_eq!(counts(tencent, "bytes=size"), (2, 1));
    assert_eq!(counts("Title\nwho,where\na,1\nb,1\n", "file=Who, page=where"), (2, 2));
    assert_eq!(counts("file,page,count\na,1,9\nb,1,9\n", "ignore=file,ignore=count"), (2, 1));
    assert_eq!(counts("obj_id,size\n1,16384\n2,9000\n1,1\n", "bytes=size"), (5, 4));
    assert_eq!(counts("# a,1\n//nas/a,1\n#sql,1\n", "file=1,page=2"), (2, 2));
    assert_eq!(counts("Main Page\npear\nMain Page\n", "key=1"), (3, 2));
    assert_eq!(read("1,x\n2,3\n", "page=2").unwrap_err().line(), Some(1));
    for (columns, cause) in
        [("file=tenant", "\"tenant\""), ("file=3", "2 columns"), ("file=1,page=op", "two roles")]
    {
        let error = read("op,page\nR,1\n", columns).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn names_are_the_same_only_where_they_read_the_same() {
    assert_eq!(counts("file,page\ncaf\u{e9},1\ncafe\u{301}\u{a0},1\n caf\u{e9}\0,1\n", ""), (3, 1));
    assert_eq!(counts(b"file,page\ncaf\xe9,1\ncaf\xe8,1\n", ""), (2, 2));
    assert_eq!(counts("db,file,page\n\"a\nb\",c,1\na,\"b\nc\",1\n", ""), (2, 2));
    assert_eq!(counts("file,page\ntotal,1\na,1\ntotal,2\n", ""), (3, 3));
}

#[test]
fn a_row_number_or_a_client_is_no_file() {
    assert_eq!(counts(",index,host,page\n0,0,a,7\n1,1,b,7\n", ""), (2, 1));
    assert_eq!(counts("fd,path,page\n3,a,7\n4,a,7\n", ""), (2, 1));
}

#[test]
fn the_reading_tells_of_every_column_and_every_doubt() {
    let text = "x,1,y,z\nFile,page,op,owner\na,1,R,x\n# why\nA,1,R,x\n#b,1,R,x\n,1,R,x\n";
    let (requests, pages, reading) = read(text, "").unwrap();
    assert_eq!((requests, pages, reading.header_line, reading.skipped_lines), (4, 4, Some(2), 2));
    assert_eq!(reading.used_columns, ["file=File", "page=page"]);
    assert_eq!(reading.ignored_columns, ["op", "owner"]);
    let starts = ["ignored \"owner\";", "line 1:", "line 5: \"A\"", "line 6:", "line 7:"];
    for start in starts {
        assert!(reading.warnings.iter().any(|said| said.starts_with(start)), "{reading:?}");
    }
    assert_eq!(reading.warnings.len(), starts.len());
}

#[test]
fn what_may_have_been_meant_otherwise_gets_a_warning() {
    for (text, columns, warning) in [
        ("key\na\n#17\n", "", "line 3: \"#17\" fits the columns"),
        ("time,page\n1,7\n########,8\n", "", "line 3: \"########,8\" fits the columns"),
        ("key\na\nkey\n", "", "line 3: \"key\" repeats the header"),
        ("OFF_KB\n8\n", "offset=off_kb", "\"OFF_KB\" is read as bytes"),
        ("offset,Size (MiB)\n0,8\n", "bytes=2", "\"Size (MiB)\" is read as bytes"),
        ("100 1 64 16\n101 1 32 8\n", "", "line 2: the fourth number falls"),
    ] {
        let warnings = read(text, columns).unwrap().2.warnings;
        assert!(matches!(&warnings[..], [said] if said.starts_with(warning)), "{warnings:?}");
    }
    for text in ["7 2 9 0\n3 1 0 1\n", "key\n3 rows of seats\n# 17\n", "offset,size_kb\n0,8\n"] {
        assert_eq!(read(text, "").unwrap().2.warnings, [""; 0]);
    }
    assert_eq!(counts("key\n3 rows of seats\n-\n", ""), (2, 2));
}

#[test]
fn a_bad_start_of_a_trace_without_a_header_is_named() {
    for (text, cause) in [
        ("Report,,\na,0,512\n", "start a remark with #"),
        ("a,n/a,512\na,0,512\n", "the rows below it"),
        ("a;65.536;512\na;65.536;512\n", "\"65.536\" is not a whole number"),
    ] {
        let error = read(text, "file=1,offset=2,bytes=3").unwrap_err();
        assert!(error.line() == Some(1) && error.to_string().contains(cause), "{error}");
    }
}
