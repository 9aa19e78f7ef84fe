//! How restamp reaches a receiver: whom it trusts, and how it logs in. The receivers are on loopback.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, mpsc},
    thread,
};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use rcgen::{CertificateParams, DistinguishedName, DnType, DnValue, Issuer, KeyPair};
use restamp_testkit::{Authority, ControlPlane, Identity, PATIENCE};
use rustls::{
    AlertDescription, ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::scene::Scene;

/// Has restamp post to an HTTPS receiver, with `authority` in `SSL_CERT_FILE` and `login` in the URL.
/// Returns the head of the first request, or why there was none.
fn post_to(
    identity: Identity,
    authority: &Authority,
    login: &str,
) -> (Scene, io::Result<Vec<String>>) {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    #[allow(deprecated, reason = "loopback connections need no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(vec![certificate], key);
    let connection = ServerConnection::new(Arc::new(config.unwrap())).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{login}{}/hook", listener.local_addr().unwrap());
    let (sender, heads) = mpsc::channel();
    thread::spawn(move || {
        let mut stream = StreamOwned::new(connection, listener.accept().unwrap().0);
        let lines = BufReader::new(&mut stream).lines();
        let head: io::Result<_> =
            lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect();
        if head.is_ok() {
            _ = stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n");
        }
        _ = sender.send(head);
    });

    let scratch = ControlPlane::shared().scratch();
    let file = scratch.write(&scratch.unique("receivers-ca"), authority.pem());
    let scene = Scene::with(|options| {
        let options = options.flag("--notify-url", &url).flag("--log-level", "trace");
        options.env("SSL_CERT_FILE", file.to_str().unwrap()).env("SSL_CERT_DIR", "")
    });
    scene.idle("web", &[]);
    scene.change("debug");
    let head = heads.recv_timeout(PATIENCE).expect("a connection from restamp");
    (scene, head)
}

#[test]
fn a_receiver_behind_a_private_ca_gets_the_urls_login_as_basic_authentication() {
    let authority = Authority::generate();
    let identity = authority.issue("receiver", &["127.0.0.1"]);

    let (scene, head) = post_to(identity, &authority, "ann%40shop:hunter2%2F+@");

    let (head, encoded) = (head.unwrap(), BASE64.encode("ann@shop:hunter2/+"));
    assert!(head.contains(&format!("authorization: Basic {encoded}")), "{head:?}");
    let logs = scene.restamp.logs();
    assert!(!logs.contains("hunter2") && !logs.contains(&encoded));
}

/// No public CA signs for loopback. So this certificate only names one as its issuer, and the alert with
/// which restamp refuses it tells whether it knew that CA and went on to check the signature.
#[test]
fn a_private_ca_adds_to_the_public_ones() {
    let mut public = CertificateParams::default();
    public.distinguished_name = DistinguishedName::new();
    for (part, text) in [
        (DnType::CountryName, "US"),
        (DnType::OrganizationName, "Internet Security Research Group"),
        (DnType::CommonName, "ISRG Root X2"),
    ] {
        public.distinguished_name.push(part, DnValue::PrintableString(text.try_into().unwrap()));
    }
    let [its_key, key] =
        [(); 2].map(|()| KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap());
    let params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let certificate = params.signed_by(&key, &Issuer::new(public, its_key)).unwrap().pem();
    let identity = Identity { certificate, key: key.serialize_pem() };

    let (_scene, head) = post_to(identity, &Authority::generate(), "");

    let refusal = head.unwrap_err().downcast::<rustls::Error>().unwrap();
    assert_eq!(refusal, rustls::Error::AlertReceived(AlertDescription::DecryptError));
}
