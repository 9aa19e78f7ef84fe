//! A control plane and one real node, in a network namespace that only this process is in.
//!
//! The kubelet and containerd run in a virtual machine, since they rewrite their kernel's settings.

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use restamp_testkit::{ControlPlane, Process, repository, run, tool, wait_within};

const QEMU: &str = "qemu-system-x86_64";
/// This end of the tap device. `init.sh` has the other.
const HOST: Ipv4Addr = Ipv4Addr::new(192, 168, 77, 1);

pub struct Node {
    pub plane: ControlPlane,
    _processes: [Process; 2],
}

pub fn build() -> Command {
    Command::new(repository().join("tests/e2e/node/build.sh"))
}

/// Downloads what is needed, and then runs the tests again from the start, with no network.
pub fn isolate() {
    let has = |program, flag| Command::new(program).arg(flag).output().is_ok();
    assert!(
        has(QEMU, "--version") && has("ip", "-V"),
        "the node needs QEMU and ip: apt-get install qemu-system-x86 iproute2"
    );
    restamp_testkit::isolate(&["kube-scheduler", "kubelet", "helm"]);
}

impl Node {
    /// Boots with the images that are in `directory`.
    pub fn start(directory: &Path) -> Self {
        let links = run(Command::new("ip").args(["-brief", "address", "show", "up"]), "").ok();
        assert!(
            links.lines().all(|link| link.starts_with("lo ")),
            "this is not a new network namespace"
        );
        let network = format!(
            "tuntap add tap0 mode tap\naddress add {HOST}/24 dev tap0\n\
             link set tap0 up\nroute add 10.244.0.0/24 via 192.168.77.2\n"
        );
        run(Command::new("ip").args(["-batch", "-"]), &network).ok();

        let plane = ControlPlane::builder()
            .for_load()
            .bind_address(HOST.into())
            // An emulated node may be slow to report; nothing should take its pods away for that.
            .controllers("*,-nodelifecycle")
            .api_server_flag("--disable-admission-plugins=TaintNodesByCondition")
            .api_server_flag("--kubelet-preferred-address-types=InternalIP")
            // There is no kube-proxy, so the webhook's Service is resolved to its pods.
            .api_server_flag("--enable-aggregator-routing")
            .start();
        let log = |name: &str| -> PathBuf { plane.scratch().path().join(name) };
        let mut scheduler = plane.command(tool("kube-scheduler"));
        scheduler.args(["--secure-port=0", "--leader-elect=false", "--kubeconfig"]);
        let scheduler = Process::spawn(scheduler.arg(plane.kubeconfig()), &log("scheduler.log"));

        let mut pack = build();
        pack.arg("initramfs").arg(directory).arg(tool("kubelet")).arg(plane.kubeconfig());
        run(&mut pack, "").ok();
        let mut qemu = Command::new(QEMU);
        qemu.current_dir(directory)
            .args(["-accel", "tcg", "-cpu", "Westmere", "-smp", "1", "-m", "4096"])
            .args(["-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"])
            .args(["-kernel", "kernel", "-initrd", "initramfs"])
            .args([
                "-append",
                "console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable init_on_alloc=0",
            ])
            .args(["-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no"])
            .args(["-device", "virtio-net-pci,netdev=net,romfile="]);
        let mut machine = Process::spawn(&mut qemu, &log("console.log"));

        wait_within(Duration::from_secs(600), "the node to be ready", || {
            machine.assert_running();
            let node = plane.api().get("/api/v1/nodes/node").body;
            if restamp_testkit::is_ready(&node) { Ok(()) } else { Err(machine.log()) }
        });
        Self { plane, _processes: [machine, scheduler] }
    }
}
