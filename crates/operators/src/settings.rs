//! What an administrator has set in the ConfigMap `operator-settings`.

use boatswain_api::{Blocker, SettingsEntries, operators::names::SETTINGS_CONFIG_MAP};
use boatswain_registry::{Mirror, cluster::CA_KEY};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::ConfigMap;

const LONGEST: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);

/// The content of `operator-settings`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) mirrors: Vec<Mirror>,
    pub(crate) trusted: String,
    /// How long a new version may take to come up.
    pub(crate) install_timeout: SignedDuration,
    /// How long one that has run may be down.
    pub(crate) health_grace: SignedDuration,
    pub(crate) certificate_lifetime: SignedDuration,
}

impl Settings {
    /// A slip must not fall back to a default, which may pull from elsewhere.
    pub(crate) fn of(stored: Option<&ConfigMap>) -> Result<Self, Box<Blocker>> {
        let mut entries = SettingsEntries::of(SETTINGS_CONFIG_MAP, stored)?;
        let settings = Self {
            mirrors: Mirror::parse_lines(&entries.take("mirrors", ""))
                .ok_or_else(|| entries.invalid("mirrors", "each line is SOURCE=MIRROR[,MIRROR…]"))?,
            trusted: entries.take(CA_KEY, ""),
            install_timeout: duration(&mut entries, "install-timeout", "5m", 1)?,
            health_grace: duration(&mut entries, "health-grace", "2m", 0)?,
            certificate_lifetime: duration(&mut entries, "certificate-lifetime", "17520h", 10)?,
        };
        entries.finish().map(|()| settings)
    }
}

fn duration(
    entries: &mut SettingsEntries,
    key: &str,
    default: &str,
    least: i64,
) -> Result<SignedDuration, Box<Blocker>> {
    let parsed = entries.take(key, default).parse::<SignedDuration>().ok();
    let problem = format!("not a duration such as {default}, between {least}s and ten years");
    parsed.filter(|it| it.as_secs() >= least && *it <= LONGEST).ok_or_else(|| entries.invalid(key, &problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_may_have_stray_spaces_and_a_slip_is_named() {
        let of = |key: &str, value: &str| {
            Settings::of(Some(&ConfigMap {
                data: Some([(key.into(), value.into())].into()),
                ..ConfigMap::default()
            }))
        };
        assert_eq!(of("health-grace", "\u{feff} 1m30s\r\n").unwrap().health_grace.as_secs(), 90);
        for (key, value) in [
            ("health-grase", "1m"),
            ("install-timeout", "5"),
            ("certificate-lifetime", "1s"),
            ("mirrors", "a"),
        ] {
            assert!(of(key, value).unwrap_err().message.contains(&format!("key {key}: ")), "{key}");
        }
    }
}
