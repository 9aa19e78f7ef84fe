//! The webhook's certificate: made and renewed by restamp, or read from files.

mod bundle;
mod files;
mod issue;
mod keeper;
mod managed;
mod overlap;

use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use parking_lot::RwLock;
use rustls::{
    RootCertStore, ServerConfig,
    crypto::{CryptoProvider, ring, ring::kx_group},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

pub use self::{
    bundle::Registrar,
    files::Files,
    keeper::{Keeper, Origin},
    managed::Managed,
};
use crate::{cluster::api, model::source::certificate, ops::metrics::Metrics};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read or write {0}: {1}; check that the RBAC in manifests/ is applied")]
    Api(String, #[source] api::Error),
    #[error("cannot use {0}: {1}")]
    Unusable(String, String),
}

/// The one provider of the whole process.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but cross-compiles statically with only a C compiler"
)]
pub fn provider() -> CryptoProvider {
    // The default prefers P-384, for which the API server has to be asked for a second hello.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    CryptoProvider { kx_groups, ..ring::default_provider() }
}

/// A certificate chain and its key, as PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Pair {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Pair {
    /// The errors quote nothing, since a parser's could quote the key.
    fn load(&self) -> Result<CertifiedKey, &'static str> {
        let chain = certificates(&self.certificate).ok_or("the certificate is not PEM")?;
        let key = PrivateKeyDer::from_pem_slice(without_bom(&self.key));
        let key = key.map_err(|_| "the key is not an unencrypted private key in PEM")?;
        CertifiedKey::from_der(chain, key, &provider())
            .map_err(|_| "the key does not belong to the certificate, or is of an unsupported type")
    }
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// `None` unless there is at least one.
fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let found: Vec<_> =
        CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<_, _>>().ok()?;
    (!found.is_empty()).then_some(found)
}

fn to_pem(certificate: &CertificateDer) -> String {
    let unix = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new("CERTIFICATE", certificate.to_vec()), unix)
}

/// The certificate that new connections get. Open ones are not disturbed when it changes.
#[derive(Debug, Default)]
pub struct Served(RwLock<Option<Arc<CertifiedKey>>>);

impl Served {
    fn set(&self, pair: &Pair, metrics: &Metrics) -> Result<(), &'static str> {
        let loaded = pair.load()?;
        let mut served = self.0.write();
        if served.as_ref().is_none_or(|served| served.cert != loaded.cert) {
            let expires =
                certificate::expiry(without_bom(&pair.certificate)).unwrap_or(Timestamp::MAX);
            tracing::info!(%expires, "serving a certificate");
            metrics.certificate_expiry.get_or_create(&[]).set(expires.as_second());
            *served = Some(Arc::new(loaded));
        }
        Ok(())
    }

    /// With `client_ca`, only callers with a certificate from it get through.
    pub fn acceptor(self: Arc<Self>, client_ca: Option<&Path>) -> Result<TlsAcceptor, Error> {
        let builder = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .expect("the provider supports the default versions");
        let builder = match client_ca {
            None => builder.with_no_client_auth(),
            Some(path) => {
                let pem = files::read("--client-ca", path)?;
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(&pem).unwrap_or_default());
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), provider().into());
                builder.with_client_cert_verifier(verifier.build().map_err(|_| {
                    Error::Unusable(
                        format!("--client-ca {}", path.display()),
                        "it holds no certificate in PEM".into(),
                    )
                })?)
            }
        };
        let mut config = builder.with_cert_resolver(self);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(TlsAcceptor::from(Arc::new(config)))
    }
}

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}
