//! The three readers of tar archives: for kits, for images' layers, and for dumps.

use std::{fs, io::Write};

use boatswain_api::Os;
use flate2::{Compression, write::GzEncoder};
use tar::{Builder, EntryType, Header};

const BLOCK: usize = 512;

pub(crate) fn run(input: &[u8]) {
    // A mutation would otherwise stop at the checksum.
    let mut archive = input.to_vec();
    for block in archive.chunks_exact_mut(BLOCK).filter(|block| &block[257..262] == b"ustar") {
        let mut header = Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    crate::targets::explain("dump.tar", &archive);

    let below = [("manifests/old".to_owned(), Vec::new())].into();
    for path in boatswain_registry::fuzz::layer(&archive, below).unwrap_or_default().keys() {
        assert!(matches!(Vec::from_iter(path.split('/'))[..], ["manifests", name] if name != ".."), "{path}");
    }

    let mut packed = GzEncoder::new(Vec::new(), Compression::none());
    packed.write_all(&archive).unwrap();
    let (root, os) = (tempfile::tempdir().unwrap(), [Os::Linux, Os::Windows][input.len() % 2]);
    let (file, folder) = (root.path().join("archive"), root.path().join("folder"));
    fs::write(&file, packed.finish().unwrap()).and_then(|()| fs::create_dir(&folder)).unwrap();
    boatswain_kit::fuzz::programs(os, &file, &folder);
    assert_eq!(fs::read_dir(&root).unwrap().count(), 2, "a file was written outside the folder");
    assert!(fs::read_dir(folder).unwrap().all(|entry| entry.unwrap().file_type().unwrap().is_file()));
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let long = format!("manifests/{}.yaml", "a".repeat(120));
    let names = ["bridge.exe", "manifests/a.yaml", "manifests/.wh.old", "manifests/.wh..wh..opq", &long];
    let kinds = [EntryType::Regular, EntryType::Symlink, EntryType::XHeader];
    let archive = |(name, kind): (&str, EntryType)| {
        let (mut builder, content) = (Builder::new(Vec::new()), b"25 path=manifests/b.yaml\n");
        for kind in [kind, EntryType::Regular] {
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_size(content.len() as u64);
            builder.append_data(&mut header, name, &content[..]).unwrap();
        }
        builder.into_inner().unwrap()
    };
    names.into_iter().flat_map(|name| kinds.map(|kind| (name, kind))).map(archive).collect()
}
