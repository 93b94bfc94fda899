record_app
mkdir rootfs
ln -s ~/.debug rootfs
