#!/busybox/busybox sh
# The guest's first process. The second serial port carries output, the third each test's verdict.
/busybox/busybox --install -s /bin
export PATH=/usr/bin:/bin NUMAPOOL_GUEST=1 RUST_BACKTRACE=0
mount -t devtmpfs devtmpfs /dev
exec </dev/null >/dev/ttyS1 2>&1 3>/dev/ttyS2

# Setting a port's mode waits until its output has left.
flush() { stty -F /dev/ttyS1 raw -echo; stty -F /dev/ttyS2 raw -echo; }
trap 'flush; reboot -f -n' EXIT
flush

set -e
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
chmod 1777 /tmp
cd /tmp

# run SECONDS PROGRAM TEST LABEL
run() {
    status=0
    timeout -s KILL "$1" "$2" --include-ignored --nocapture --exact "$3" >/log 2>&1 3>&- || status=$?
    if [ $status = 0 ] && grep -q '^test result: ok. 1 passed' /log; then
        echo "    PASS $4"
        echo pass >&3
    else
        echo "    FAIL $4 (status $status; 137 is a kill, for time or for memory)"
        cat /log
        dmesg | tail -n 5
        echo fail >&3
    fi
}

