//! The verdict of `restamp wait`, and as much of a row of `restamp status` as that needs.

#[path = "../../src/cli/commands/wait/verdict.rs"]
pub mod verdict;

pub mod commands {
    pub mod status {
        use crate::{
            model::{
                change::{ledger::Stored, status::Status},
                workload::Workload,
            },
            rules::state::{Assessment, Facts, State, assess},
        };

        pub struct Row {
            pub status: Status,
            pub assessment: Assessment,
        }

        impl Row {
            /// While there is a leader, and nothing refuses its writes.
            pub fn of(workload: &Workload) -> Self {
                let status = Status::parse(workload.annotations.status.as_deref());
                let assessment = assess(&Facts {
                    workload,
                    ledger: &Stored::parse(workload.annotations.ledger.as_deref()),
                    status: &status,
                    doubt: None,
                    refusal: None,
                    unrecorded: None,
                    unseen: None,
                    is_leaderless: false,
                });
                Self { status, assessment }
            }

            pub fn state(&self) -> State {
                self.assessment.state
            }
        }
    }
}
