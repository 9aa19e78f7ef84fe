//! A certificate in files that something else renews, such as cert-manager.

use std::path::{Path, PathBuf};

use super::{Error, Pair, certificates, without_bom};

/// The paths of a certificate, its key and its CA.
pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Without it, something else puts the CA into the webhook's configuration.
    pub ca: Option<PathBuf>,
}

impl Files {
    pub(super) fn read(&self) -> Result<(Pair, Option<Vec<u8>>), Error> {
        let pair = Pair {
            certificate: read("--tls-cert-file", &self.certificate)?,
            key: read("--tls-key-file", &self.key)?,
        };
        pair.load().map_err(|why| {
            Error::Unusable("--tls-cert-file with --tls-key-file".into(), why.into())
        })?;
        let bundle = self.ca.as_deref().map(|path| read("--tls-ca-file", path)).transpose()?;
        if bundle.as_ref().is_some_and(|bundle| certificates(bundle).is_none()) {
            return Err(Error::Unusable(
                "--tls-ca-file".into(),
                "it holds no certificate in PEM".into(),
            ));
        }
        Ok((pair, bundle))
    }
}

pub(super) fn read(flag: &str, path: &Path) -> Result<Vec<u8>, Error> {
    let bytes = std::fs::read(path).map(|bytes| without_bom(&bytes).to_vec());
    bytes.map_err(|error| Error::Unusable(format!("{flag} {}", path.display()), error.to_string()))
}
