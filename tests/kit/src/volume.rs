//! A directory that stands in for a mounted ConfigMap or Secret.

use std::{fs, os::unix::fs::symlink, path::Path};

/// Writes a volume as the kubelet does: a new directory, then a swap of the `..data` link.
pub fn publish(volume: &Path, files: &[(&str, impl AsRef<[u8]>)]) {
    let generation = format!("..{}", fastrand::u64(..));
    for (path, text) in files {
        let path = volume.join(&generation).join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let old = fs::read_link(volume.join("..data"));
    symlink(&generation, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
    for top in files.iter().filter_map(|(path, _)| path.split('/').next()) {
        let _ = symlink(Path::new("..data").join(top), volume.join(top));
    }
    if let Ok(old) = old {
        fs::remove_dir_all(volume.join(old)).unwrap();
    }
}
