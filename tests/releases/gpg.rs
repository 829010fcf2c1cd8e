//! Signing with real `gpg`, and which of its signatures count.

use std::{os::unix::fs::DirBuilderExt, path::PathBuf, process::Command};

use boatswain_testkit::require_tool;
use serde_json::{Value, json};

use super::registries::digest;

/// A keyring of its own, with an agent that ends when this is dropped.
pub struct Gpg(PathBuf, tempfile::TempDir);

impl Gpg {
    pub fn new() -> Option<Self> {
        let gpg = Self(require_tool("gpg")?, tempfile::tempdir().unwrap());
        std::fs::DirBuilder::new().mode(0o700).create(gpg.1.path().join("home")).unwrap();
        Some(gpg)
    }

    fn run(&self, arguments: &[&str]) -> Vec<u8> {
        let mut command = Command::new(&self.0);
        command.env("GNUPGHOME", self.1.path().join("home")).current_dir(self.1.path());
        let output = command
            .args(["--batch", "--yes", "--disable-dirmngr", "--pinentry-mode=loopback", "--passphrase="])
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Makes a key in 2020, and returns it armoured.
    pub fn key(&self, name: &str, algorithm: &str, expiry: &str) -> String {
        self.run(&[
            "--faked-system-time=20200101T000000!",
            "--quick-generate-key",
            name,
            algorithm,
            "sign",
            expiry,
        ]);
        self.export(name)
    }

    fn export(&self, name: &str) -> String {
        String::from_utf8(self.run(&["--armor", "--export", &format!("={name}")])).unwrap()
    }

    fn sign_claim(&self, name: &str, claim: &Value, options: &[&str]) -> Vec<u8> {
        std::fs::write(self.1.path().join("claim"), claim.to_string()).unwrap();
        let signer = format!("={name}");
        self.run(
            &[
                &["--faked-system-time=20200102T000000!", "--local-user", &signer, "--output=-"],
                options,
                &["--sign", "claim"],
            ]
            .concat(),
        )
    }

    pub fn sign(&self, name: &str, image: &str) -> Vec<u8> {
        self.sign_claim(name, &claim(digest(image)), &[])
    }
}

impl Drop for Gpg {
    fn drop(&mut self) {
        let _ = Command::new(self.0.with_file_name("gpgconf"))
            .env("GNUPGHOME", self.1.path().join("home"))
            .args(["--kill", "gpg-agent"])
            .status();
    }
}

fn claim(digest: &str) -> Value {
    let critical = json!({ "type": "atomic container signature", "image": { "docker-manifest-digest": digest }, "identity": { "docker-reference": "r/a" } });
    json!({ "critical": critical, "optional": { "creator": "a test" } })
}

#[test]
fn an_openpgp_signature_counts_only_while_all_about_it_is_sound() {
    use boatswain_registry::signature::Keyring;
    let Some(gpg) = Gpg::new() else { return };
    let keys = [
        ("rsa", "rsa2048", "never"),
        ("curve", "ed25519", "never"),
        ("old", "ed25519", "1y"),
        ("revoked", "ed25519", "never"),
    ];
    let mut ring: String =
        keys.iter().take(3).map(|(name, algorithm, expiry)| gpg.key(name, algorithm, expiry)).collect();
    gpg.key("stranger", "ed25519", "never");
    let fingerprint = |name: &str| {
        let listed =
            String::from_utf8(gpg.run(&["--with-colons", "--list-keys", &format!("={name}")])).unwrap();
        listed.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().replace(':', "")
    };
    gpg.key("parent", "ed25519", "never");
    gpg.run(&[
        "--faked-system-time=20200101T000001!",
        "--quick-add-key",
        &fingerprint("parent"),
        "ed25519",
        "sign",
        "never",
    ]);
    gpg.key("revoked", "ed25519", "never");
    let by_revoked = gpg.sign_claim("revoked", &claim("d"), &[]);
    let revocation = std::fs::read_to_string(
        gpg.1.path().join(format!("home/openpgp-revocs.d/{}.rev", fingerprint("revoked"))),
    )
    .unwrap();
    std::fs::write(gpg.1.path().join("revocation"), revocation.replace(":-----BEGIN", "-----BEGIN")).unwrap();
    gpg.run(&["--import", "revocation"]);
    ring += &(gpg.export("parent") + &gpg.export("revoked").replace('\n', "\r\n"));

    let (keyring, mut extended) = (Keyring::parse(ring.as_bytes()).unwrap(), claim("d"));
    extended["critical"]["more"] = json!(1);
    let mut tampered = gpg.sign_claim("curve", &claim("e"), &["--compress-algo=none"]);
    let at = tampered.windows(3).position(|bytes| bytes == br#""e""#).unwrap();
    tampered[at + 1] = b'd';
    for (signature, verdict) in [
        (gpg.sign_claim("rsa", &claim("d"), &[]), Ok(())),
        (gpg.sign_claim("curve", &claim("d"), &["--armor"]), Ok(())),
        (gpg.sign_claim("parent", &claim("d"), &[]), Ok(())),
        (gpg.sign_claim("curve", &claim("e"), &[]), Err("it is for another image")),
        (gpg.sign_claim("curve", &extended, &[]), Err("its claim has missing or unknown fields")),
        (gpg.sign_claim("curve", &claim("d"), &["--default-sig-expire=1d"]), Err("it has expired")),
        (gpg.sign_claim("rsa", &claim("d"), &["--digest-algo=SHA1"]), Err("its hash is too weak")),
        (gpg.sign_claim("old", &claim("d"), &[]), Err("its key has expired")),
        (gpg.sign_claim("stranger", &claim("d"), &[]), Err("another key made it")),
        (gpg.sign_claim("curve", &json!("a".repeat(1 << 20)), &[]), Err("it is too large")),
        (by_revoked, Err("its key is revoked")),
        (tampered, Err("another key made it")),
        (claim("d").to_string().into_bytes(), Err("it is not an OpenPGP signed message")),
    ] {
        assert_eq!(keyring.verify(&signature, "d", 1_700_000_000), verdict);
    }
}
