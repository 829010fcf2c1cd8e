//! All that one namespace's Subscriptions rest on, and what resolution makes of it. No I/O happens here.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    operators::{
        CatalogSource, ClusterServiceVersion as Csv, CsvPhase, Subscription,
        names::{GLOBAL_NAMESPACES, PROPERTIES_ANNOTATION, RANGE_ANNOTATION},
    },
};
use boatswain_catalog::{
    Offer, Package, Range,
    resolve::{Catalog, Installed, Resolution, Standing, Wish, resolve},
};
use kube::ResourceExt;

use crate::{
    catalogs::Served,
    family::{self, Family, belongs_to, is_bad},
    naming::annotation,
};

/// A CatalogSource, and how far it has been read.
pub(crate) struct Source {
    pub(crate) object: Arc<CatalogSource>,
    pub(crate) served: Option<Arc<Served>>,
    /// Whether its first reading has yet to end.
    pub(crate) is_awaited: bool,
}

pub(crate) struct Situation {
    pub(crate) namespace: String,
    /// The oldest comes first.
    pub(crate) subscriptions: Vec<Arc<Subscription>>,
    pub(crate) csvs: Vec<Arc<Csv>>,
    /// Those that serve the namespace, the preferred first.
    pub(crate) sources: Vec<Source>,
    /// Whether the group lets any number of failed versions in a row be passed.
    pub(crate) fails_forward: bool,
    /// The latest version of each package.
    heads: BTreeMap<String, Arc<Csv>>,
}

pub(crate) fn serves(source: &CatalogSource, namespace: &str) -> bool {
    source.namespace().is_some_and(|home| home == namespace || GLOBAL_NAMESPACES.contains(&&*home))
}

impl Situation {
    pub(crate) fn new(
        namespace: &str,
        mut subscriptions: Vec<Arc<Subscription>>,
        csvs: Vec<Arc<Csv>>,
        mut sources: Vec<Source>,
    ) -> Self {
        subscriptions.retain(|subscription| subscription.metadata.deletion_timestamp.is_none());
        subscriptions
            .sort_by_key(|it| (it.creation_timestamp().is_none(), it.creation_timestamp(), it.name_any()));
        sources.sort_by_key(|Source { object, .. }| {
            (
                Reverse(object.spec.priority.unwrap_or(0)),
                object.namespace().as_deref() != Some(namespace),
                object.name_any(),
            )
        });
        let (namespace, heads) = (namespace.to_owned(), BTreeMap::new());
        let mut situation =
            Self { namespace, subscriptions, csvs: Vec::new(), sources, fails_forward: false, heads };
        situation.set_csvs(csvs);
        situation
    }

    pub(crate) fn set_csvs(&mut self, csvs: Vec<Arc<Csv>>) {
        let mut heads = Family(&csvs).heads();
        heads.sort_by_key(|csv| csv.creation_timestamp());
        self.heads = heads.into_iter().map(|csv| (self.package_of(csv), csv.clone())).collect();
        self.csvs = csvs;
    }

    pub(crate) fn family(&self) -> Family<'_> {
        Family(&self.csvs)
    }

    pub(crate) fn subscription(&self, name: &str) -> Option<&Arc<Subscription>> {
        self.subscriptions.iter().find(|subscription| subscription.metadata.name.as_deref() == Some(name))
    }

    pub(crate) fn source(&self, namespace: &str, name: &str) -> Option<&Source> {
        self.sources
            .iter()
            .find(|it| it.object.name_any() == name && it.object.namespace().as_deref() == Some(namespace))
    }

    /// The catalogs in the order in which resolution counts them.
    pub(crate) fn served(&self) -> impl Iterator<Item = &Arc<Served>> {
        self.sources.iter().filter_map(|source| source.served.as_ref())
    }

    pub(crate) fn package(&self, subscription: &Subscription) -> Option<&Package> {
        let source = self.source(&subscription.spec.source_namespace, &subscription.spec.source)?;
        source.served.as_ref()?.index.packages.get(&subscription.spec.name)
    }

    /// A ClusterServiceVersion that a Subscription's catalog lists is of that package, whoever made it.
    pub(crate) fn package_of(&self, csv: &Csv) -> String {
        if !annotation(csv, PROPERTIES_ANNOTATION).is_empty() {
            return family::package(csv);
        }
        let lists =
            |it: &Subscription| self.package(it).is_some_and(|it| it.offers.contains_key(&csv.name_any()));
        let owner = self
            .subscriptions
            .iter()
            .find(|subscription| belongs_to(csv, subscription) || lists(subscription));
        owner.map_or_else(|| family::package(csv), |subscription| subscription.spec.name.clone())
    }

    /// The latest version of `package`.
    pub(crate) fn head(&self, package: &str) -> Option<&Arc<Csv>> {
        self.heads.get(package)
    }

    /// Why a Subscription cannot even be put to the resolver, if that is so and may last.
    pub(crate) fn obstacle(&self, subscription: &Subscription) -> Option<Blocker> {
        let (spec, subject) = (&subscription.spec, ObjectRef::of(subscription));
        let invalid = |field: &str, problem: &str| {
            let remedy = format!(
                "Correct it with `kubectl -n {} edit subscription {}`.",
                self.namespace, subject.name
            );
            Some(Blocker::new(
                Reason::InvalidSpec,
                subject.clone(),
                format!("{subject}, {field}: {problem}."),
                remedy,
            ))
        };
        if !matches!(spec.install_plan_approval.as_str(), "" | "Automatic" | "Manual") {
            return invalid("field spec.installPlanApproval", "neither Automatic nor Manual");
        }
        if let Some(Err(problem)) =
            subscription.annotations().get(RANGE_ANNOTATION).map(|it| it.parse::<Range>())
        {
            return invalid(&format!("annotation {RANGE_ANNOTATION}"), problem);
        }
        if spec.source_namespace != self.namespace && !GLOBAL_NAMESPACES.contains(&&*spec.source_namespace) {
            return invalid(
                "field spec.sourceNamespace",
                &format!("neither its own namespace nor {}", GLOBAL_NAMESPACES.join(" nor ")),
            );
        }
        let catalog = ObjectRef::namespaced("CatalogSource", &spec.source_namespace, &spec.source);
        let (state, remedy) = match self.source(&spec.source_namespace, &spec.source) {
            None => (
                "does not exist",
                "Create it, or name another in spec.source; `boatswain operator search` lists what there is."
                    .to_owned(),
            ),
            Some(Source { served: None, is_awaited: false, .. }) => (
                "cannot be read",
                format!("Run `boatswain why -n {} catalogsource/{}`.", spec.source_namespace, spec.source),
            ),
            Some(_) => return None,
        };
        Some(Blocker::new(Reason::CatalogUnavailable, catalog.clone(), format!("{catalog} {state}."), remedy))
    }

    pub(crate) fn resolve(&self) -> Vec<Resolution> {
        let catalog = |Served { source, index, .. }: &Served| Catalog {
            name: source.name_any(),
            namespace: source.namespace().unwrap_or_default(),
            index: index.clone(),
        };
        let catalogs: Vec<Catalog> = self.served().map(|served| catalog(served)).collect();
        let wishes: Vec<Wish> =
            self.subscriptions.iter().map(|subscription| self.wish(subscription, &catalogs)).collect();
        resolve(&catalogs, &wishes, &Vec::from_iter(self.heads.values().map(|csv| self.installed(csv))))
    }

    fn wish(&self, subscription: &Subscription, catalogs: &[Catalog]) -> Wish {
        let spec = &subscription.spec;
        let catalog =
            catalogs.iter().position(|it| it.name == spec.source && it.namespace == spec.source_namespace);
        let mut wish = Wish {
            name: subscription.name_any(),
            package: spec.name.clone(),
            catalog: catalog.filter(|_| self.obstacle(subscription).is_none()),
            channel: spec.channel.clone(),
            starting: spec.starting_csv.clone(),
            range: annotation(subscription, RANGE_ANNOTATION).parse().ok().map(Range::into_pin),
            rejected: subscription.rejected().into_iter().map(str::to_owned).collect(),
        };
        // A version that someone has deleted comes back as it was, and not as the latest.
        let last = subscription
            .status
            .as_ref()
            .map(|status| &status.installed_csv)
            .filter(|it| !wish.rejected.contains(it));
        if let Some((package, last)) = self.package(subscription).zip(last)
            && let Some(offer) = package
                .offers
                .get(last)
                .filter(|it| wish.range.as_ref().is_none_or(|range| range.contains(&it.version)))
            && package.channels.iter().any(|(name, it)| {
                [name.as_str(), ""].contains(&&*spec.channel) && it.entries.iter().any(|it| it.name == *last)
            })
        {
            wish.starting.clone_from(&offer.name);
        }
        wish
    }

    fn installed(&self, head: &Arc<Csv>) -> Installed {
        let package = self.package_of(head);
        let offer = |csv: &Arc<Csv>| {
            Arc::new(Offer::of_csv(&csv.name_any(), &package, &csv.spec, &family::properties(csv)))
        };
        let ancestors = self.family().ancestors(head);
        let is_misfit = matches!(
            (head.phase(), head.reason()),
            (CsvPhase::Pending, "RequirementsNotMet") | (_, "UnsupportedOperatorGroup")
        );
        let standing = match head.phase() {
            _ if head.metadata.deletion_timestamp.is_some() => Standing::Busy,
            CsvPhase::Succeeded => Standing::Sound,
            // If the surroundings are to blame every version fails, and each passed one may have had data to migrate.
            _ if is_bad(head) || is_misfit && !ancestors.is_empty() => {
                let is_first_failure = ancestors.iter().all(|csv| family::has_been(csv, CsvPhase::Succeeded));
                let own = (self.fails_forward || is_first_failure).then_some(head);
                Standing::Bad(ancestors.last().copied().into_iter().chain(own).map(offer).collect())
            }
            _ => Standing::Busy,
        };
        Installed { offer: offer(head), replaces: head.spec.replaces.clone(), standing }
    }
}
