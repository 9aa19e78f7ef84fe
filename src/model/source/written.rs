//! A source's last write, as its metadata tells it.

use jiff::Timestamp;
use memchr::memmem;

use crate::model::Name;

/// What a field manager's entry names if it owns some of the data.
const DATA_FIELDS: [&str; 3] = [r#""f:data""#, r#""f:binaryData""#, r#""f:stringData""#];

/// What it has if it made the data: beside some keys, or with none left.
const MADE: [&str; 2] = [r#""f:data":{".""#, r#""f:data":{}"#];

/// When a source's data was last written, and by whom.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    /// The resource version.
    pub version: u64,
    /// In whole seconds on the API server's clock, which also dates pods. A write that only removes
    /// keys does not move it. `None` if the source has no `managedFields`.
    pub second: Option<i64>,
    /// The field manager.
    pub manager: Name,
}

impl Written {
    /// Each manager is its name, its time and its fields. `None` for a source that was never stored.
    pub(super) fn of<'a>(
        version: &str,
        created: Option<Timestamp>,
        managers: impl Iterator<Item = (Name, Option<Timestamp>, &'a [u8])>,
    ) -> Option<Self> {
        let owns_data =
            |fields| DATA_FIELDS.iter().any(|name| memmem::find(fields, name.as_bytes()).is_some());
        // Within one second, the manager that made the data came before any other.
        let is_maker =
            |fields| MADE.iter().any(|text| memmem::find(fields, text.as_bytes()).is_some());
        let owners = managers.filter(|(.., fields)| owns_data(*fields));
        let newest = owners.max_by_key(|(_, time, fields)| (*time, !is_maker(*fields)));
        let (manager, time, _) = newest.unwrap_or_default();
        // A restore from backup brings the old managers' times with it.
        let second = time.map(|time| time.max(created.unwrap_or(time)).as_second());
        Some(Self { version: version.parse().ok()?, second, manager })
    }
}
