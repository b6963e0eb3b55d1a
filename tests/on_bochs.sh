#!/usr/bin/env bash
# Usage: on_bochs.sh FOLDER PROGRAM ARGUMENT...
#
# Runs a program on an emulated Sapphire Rapids, prints its output, and fails if it does. Bochs
# emulates a whole PC, so this boots Linux from a CD image whose RAM disk holds the program and its
# libraries. `make test-avx512` fills FOLDER.
set -euo pipefail
tools=$(realpath "$1")
program=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$work"/{cd,root/{bin,dev,proc,sys,tmp}}
cp "$tools/usr/bin/busybox" "$work/root/bin"
cp "$program" "$work/root/program"
ldd "$program" | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory "$work/root"
cat >"$work/root/init" <<END
#!/bin/busybox sh
/bin/busybox --install /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
grep -qw avx512_vnni /proc/cpuinfo && grep -qw avx512_bf16 /proc/cpuinfo && /program ${*@Q}
echo "The exit status is \$?."
sleep 1  # The serial port drains.
reboot -f
END
chmod +x "$work/root/init"

cd "$work"
(cd root && find . | bin/busybox cpio -o -H newc) >cd/initrd
cp "$tools"/boot/vmlinuz-* cd/linux
cp "$tools"/usr/lib/{ISOLINUX/isolinux.bin,syslinux/modules/bios/ldlinux.c32} cd
# A reboot or a panic ends in a triple fault, at which Bochs stops.
echo "default linux initrd=initrd console=ttyS0,115200 loglevel=1 reboot=t panic=-1" \
  "mitigations=off no5lvl cryptomgr.notests clearcpuid=xsaves,xsavec,fsrm" >cd/isolinux.cfg
"$tools/run" "$tools/usr/bin/xorriso" -report_about SORRY -as mkisofs -o cd.iso -b isolinux.bin \
  -no-emul-boot -boot-load-size 4 -boot-info-table cd

cat >bochsrc <<END
cpu: model=sapphire_rapids, ips=2000000000, reset_on_triple_fault=0
memory: guest=2048, host=2048
romimage: file=$tools/usr/share/bochs/BIOS-bochs-legacy, options=fastboot
vgaromimage: file=$tools/usr/share/vgabios/vgabios.bin
ata0-master: type=cdrom, path=cd.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
clock: sync=none
error: action=ignore
END
"$tools/source/bochs" -q -f bochsrc </dev/null >log 2>&1 || true
cat console || tail log
grep -q "The exit status is 0" console
