//! Reading and replaying traces.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use numapool_sim::{Error, ErrorKind, Policy, Replacement, Replay, Trace, Trial};

fn read(bytes: impl Read) -> Result<Vec<u64>, Error> {
    let runs = Trace::new(bytes)?.collect::<Result<Vec<_>, _>>()?;
    Ok(runs.into_iter().flat_map(|run| run.pages).collect())
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Hands over one byte at a time, as a slow pipe may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.by_ref().take(1).read(buffer)
    }
}

const SPELLINGS: &[&str] = &[
    "7\n8\n3\n",
    "\u{feff}# a comment\r\n7\r\n\r\n  8 # another\r\n3",
    "7\r8\r3\r",
    "7;\n;;\n\"8\"\n0x3\n",
    "7 2 0 0\n3\t1\t0\t1\n",
    "7;2;0;0\n3;1;0;1\n",
    "Page\n7\n8.0\n3\n",
    "sep=;\n\"Time, s\";PAGE_NUMBER;Count\n0,5;7;2\n;;\n1,5;3;1;\n",
    "version,time,op,size,lbn\n1,5,2a,1024,127\n1,6,28,8192,48\n",
    "op\tOffset\tLength\nR\t57344\t16384\nW\t30000\t1\nW\t0\t0\n",
    "7.00e0\n8.000000000000000000e+00\n3.00\n",
    "Block trace of db1,\nPage size,8192\nKey,Value\n,\npage,op\n7,R\n8,R\n3,W\n",
    "2024-01-31\nKey trace\ntime page\n1   7\n2\t8\n3 3 \n",
    "```csv\n\"Page\nnumber\",\"a\r\n# b\"\n7,\"x\n\n9,y\"\n8, \"x,y\"\n3,5\" disk\n```\n",
    "# \"made by hand\n# time file page count\n1 5 7 2\n2 5 3 1\n",
    "# Fields: time, object, size\n1, 7, 99\n2, 8, 99\n3, 3, 99\n",
    "#,page\n1,7\n2,8\n#9,9\n3,3\n",
    "# block trace of db1\n7 2 0 0\n3 1 0 1\n",
    "op,key\nget,7\nget,8\n\u{feff}op,key\nget,3\n",
    "obj_id\n0x7\n8.0\n3\n",
    "# block reads of db1\n7 2 0 0\n3 1 0 1\n",
    "Offset (bytes)|Size (KB)\n57344|16\n24576|8\n",
    "file,page\n#sql-1a.ibd,7\n# a,9\n#note, to self\n//nas/a.db,8\n\"# b\",3\n",
    " time | key \n------+-----\n 1 | 7\n 2 | 8\n 3 | 3\n(3 rows)\n",
    " key \n-----\n 7\n 8\n(2 rows)\n\n 3\n(1 row)\n",
    "+------+\n| PAGE |\n+------+\n| 7 |\n| 8 |\n| 3 |\n+------+\n3 rows in set (0.00 sec)\n",
    "| op | key |\n|:---|---:|\n| R | 7 |\n| R | 8 |\n| W | 3 |\n",
    "id,key\n--,---\n1,7\n2,8\n3,3\n\n(3 rows affected)\n",
    "op,key\nget,7\nget,8\nOp,Key\nget,3\n",
    "page\n7\n8\npage\n3\n",
    "note,page\n\"a, \"\"b\"\"\",7\n,8\n\u{1f600},3\n",
];

#[test]
fn every_spelling_reads_the_same_however_it_is_stored() {
    for text in SPELLINGS {
        let marked = format!("\u{feff}{}", text.trim_start_matches('\u{feff}'));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
        let (head, tail) = text.split_at(3);
        let forms: [Vec<u8>; 4] = [
            text.as_bytes().into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            [gzip(head), gzip(tail)].concat(),
        ];
        for bytes in forms {
            assert_eq!(read(&bytes[..]).expect(text), [7, 8, 3], "{text:?}");
            assert_eq!(read(Trickle(&bytes)).expect(text), [7, 8, 3], "{text:?}");
        }
    }
}

#[test]
fn a_bad_line_is_an_error_with_its_number() {
    let cases = [
        ("1\r\n\r\n# c\r\nx\r\n2\r\n", 4, "\"x\""),
        ("1\n-2\n", 2, "whole number"),
        ("1\n1.000\n", 2, "plain digits"),
        ("1\n1,000\n", 2, "plain digits"),
        ("1\n2 3\n", 2, "one page number"),
        ("1\n18446744073709551616\n", 2, "2^64"),
        ("1 1 0 0\n5 1\n", 2, "four numbers"),
        ("1 1 0 0\n5 1 x 0\n", 2, "\"x\""),
        ("1 99999999999 0 0\n", 1, "a line may ask for"),
        ("18446744073709551615 2 0 0\n", 1, "64 bits"),
        ("1,5,28,512,9\n", 1, "CSV header"),
        ("time,op\n1,R\n", 1, "column named page"),
        ("page,op\n1,R\n2\n", 3, "has 1 field,"),
        ("page,op\n1,R\n2,000,R\n", 3, "3 fields"),
        ("time,page\n1,5\nTotal,5\n", 3, "totals"),
        ("page,op\n,R\n", 2, "whole number"),
        ("file,page\na,5\nTotal,5\n", 3, "totals"),
        ("1\n#N/A\n", 2, "#N/A"),
        ("page,op\n1,R\n#REF!,R\n", 3, "#REF!"),
        ("1\n1.23457E+11\n", 2, "rounded"),
        ("key\n1.23457E+11\n", 2, "spreadsheet"),
        ("inode,page\n1.23457E+11,1\n", 2, "spreadsheet"),
        ("time,key\n1,a\nkey,time\na,2\n", 3, "other columns"),
        ("key,op\na,R\n,R\n", 3, "empty"),
        ("Block trace of db1\n7 2 0 0\n", 1, "start a remark with #"),
        ("{\"key\": \"a\"}\n{\"key\": \"b\"}\n", 1, "CSV header"),
        ("page\nMain\n", 2, "--columns key=page"),
        ("key,count\npear,2\n", 2, "--columns repeat=count"),
        ("Trace,\naddress,op\n4096,R\n", 2, "--columns"),
        ("page,note\r1,\"a\rb\"\rx,c\r", 4, "\"x\""),
        ("page,note\n1,\"a\n2,b\n", 2, "quote"),
        ("page,note\n1,\"a\n2,b\n3,\"c\n", 2, "quote"),
        ("# disk block reads 2024\n7 2 0 0\n", 1, "--format lis"),
        ("Offset,Size,VolumeID\n0,1024,1\n16,8,1\n", 3, "--columns sector=Offset,sectors=Size"),
        ("action,sector,nsect\nQ,0,8\nC,0,8\n", 3, "--columns ignore=action"),
        ("key,op_count\na,99999999\n", 2, "a line may ask for"),
        ("1\0\n\x002\0\n\0", 1, "byte-order mark"),
        ("lbn,size\n18446744073709551615,1\n", 2, "beyond"),
    ];
    for (text, line, cause) in cases {
        let error = read(text.as_bytes()).expect_err(text);
        assert_eq!(error.line(), Some(line), "{text:?}");
        assert!(error.to_string().contains(cause), "{text:?}: {error}");
    }
    assert!(read(std::io::repeat(b'1')).unwrap_err().to_string().contains("longer than"));
    let endless_quote = b"page,note\n1,\"".chain(std::io::repeat(b'\n'));
    assert_eq!(read(endless_quote).unwrap_err().line(), Some(2));
}

#[test]
fn a_compressed_file_that_was_cut_short_is_an_error() {
    let text: String = (0..60).map(|page| format!("{page}\n")).collect();
    let whole = gzip(&text);
    assert_eq!(read(&whole[..]).unwrap().len(), 60);
    (1..whole.len()).for_each(|len| assert!(read(&whole[..len]).is_err(), "{len} bytes"));
}

fn replay(text: &str, frames: &[u64]) -> Result<Vec<u64>, Error> {
    let trials = frames.iter().map(|&frames| Trial::new(frames, Replacement::Clock, Policy::Local));
    let results =
        Replay::default().run(Trace::new(text.as_bytes())?, &trials.collect::<Vec<_>>())?;
    Ok(results.iter().map(|result| result.misses).collect())
}

#[test]
fn a_loop_misses_until_the_pool_holds_it() {
    assert_eq!(replay(&"0 40 0 0\n".repeat(5), &[16, 40]).unwrap(), [200, 40]);
}

#[test]
fn pages_of_other_files_and_huge_numbers_stay_apart() {
    let rows = format!("a,0\nb,0\na,{}\nb,{}\nc,0\n", 1u64 << 40, u64::MAX);
    assert_eq!(replay(&format!("file,page\n{rows}{rows}"), &[16]).unwrap(), [5]);
}

#[test]
fn every_column_that_names_a_volume_keeps_pages_apart() {
    let rows = "1,a,7\n2,a,7\n2,b,7\n1a,,7\n".repeat(2);
    assert_eq!(replay(&format!("device,file,page\n{rows}"), &[16]).unwrap(), [4]);
}

#[test]
fn a_count_beside_a_sector_is_of_sectors_unless_bytes_are_given() {
    assert_eq!(read(&b"lba,count\n15,34\n"[..]).unwrap(), [0, 1, 2, 3]);
    assert_eq!(read(&b"lba,count,size\n15,34,1024\n"[..]).unwrap(), [0, 1]);
}

#[test]
fn an_empty_trace_and_impossible_pools_are_refused() {
    assert_eq!(replay("# nothing\n", &[16]).unwrap_err().kind(), ErrorKind::Input);
    for frames in [15, u64::MAX] {
        assert_eq!(replay("1\n", &[frames]).unwrap_err().kind(), ErrorKind::Config);
    }
}

#[test]
fn any_number_of_files_stay_apart() {
    let rows: String = (0..70_000).map(|file| format!("f{file},3\n")).collect();
    assert_eq!(replay(&format!("file,page\n{rows}{rows}"), &[80_000]).unwrap(), [70_000]);
}
