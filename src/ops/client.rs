//! The HTTP client for what lies outside the cluster's API: receivers, and Prometheus.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderValue, Request, Uri};
use http_body_util::Full;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{
    client::legacy::{self, ResponseFuture, connect::proxy::Tunnel},
    rt::TokioExecutor,
};
use percent_encoding::percent_decode_str;
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider, pki_types::CertificateDer};

use super::proxy;

#[derive(Clone)]
pub struct Client(ClientConfig);

impl Client {
    /// It trusts the public authorities, the system's, and these.
    pub fn new(authorities: Vec<CertificateDer<'static>>) -> Self {
        let provider = CryptoProvider::get_default().expect("it is installed at start-up");
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .expect("the provider supports them");
        // These are SSL_CERT_FILE's and SSL_CERT_DIR's, or else the system's. The image has none.
        let local = rustls_native_certs::load_native_certs();
        for error in &local.errors {
            tracing::warn!(%error, "cannot read a CA; check SSL_CERT_FILE");
        }
        let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
        roots.add_parsable_certificates(local.certs.into_iter().chain(authorities));
        Self(builder.with_root_certificates(roots).with_no_client_auth())
    }

    /// It follows no redirect.
    pub fn send(&self, request: Request<Full<Bytes>>) -> ResponseFuture {
        let tls = || {
            HttpsConnectorBuilder::new()
                .with_tls_config(self.0.clone())
                .https_or_http()
                .enable_http1()
        };
        let client = legacy::Client::builder(TokioExecutor::new());
        match proxy::for_url(request.uri()) {
            None => client.build(tls().build()).request(request),
            Some((_, proxy)) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), tls().build());
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                client.build(tls().wrap_connector(tunnel)).request(request)
            }
        }
    }
}

/// The value of an `Authorization` header, which no log shows.
pub fn basic_auth(user_and_password: &[u8]) -> HeaderValue {
    let header = format!("Basic {}", BASE64_STANDARD.encode(user_and_password));
    let mut header = HeaderValue::try_from(header).expect("base64 is fit for a header");
    header.set_sensitive(true);
    header
}

/// The URL without its `user:password@`, which the client could log, and those as a header's value.
pub fn split_credentials(url: &Uri) -> (Uri, Option<HeaderValue>) {
    let authority = url.authority().map_or("", |authority| authority.as_str());
    let Some((credentials, host)) = authority.rsplit_once('@') else { return (url.clone(), None) };
    let mut decoded: Vec<u8> = percent_decode_str(credentials).collect();
    if !credentials.contains(':') {
        decoded.push(b':');
    }
    let header = basic_auth(&decoded);
    let mut parts = url.clone().into_parts();
    parts.authority = host.parse().ok();
    (Uri::from_parts(parts).unwrap_or_default(), Some(header))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_move_from_the_url_to_a_header_and_are_percent_decoded() {
        for (given, expected) in [
            ("", None),
            ("ann:secret@", Some("ann:secret")),
            ("token@", Some("token:")),
            ("ann%40shop:a%2Fb+c:d@e@", Some("ann@shop:a/b+c:d@e")),
        ] {
            let url = format!("https://{given}chat.example:8443/a@b?c=d").parse().unwrap();
            let (url, header) = split_credentials(&url);
            assert_eq!(url, "https://chat.example:8443/a@b?c=d");
            let expected = expected.map(|text| format!("Basic {}", BASE64_STANDARD.encode(text)));
            assert_eq!(header.as_ref().map(|value| value.to_str().unwrap()), expected.as_deref());
        }
    }
}
