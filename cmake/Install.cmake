# `cmake --install`, and the Debian package that `cpack` makes of the same files.

include(GNUInstallDirs)
set(deploy ${PROJECT_SOURCE_DIR}/deploy)
set(share ${CMAKE_INSTALL_DATADIR}/berth)
set(doc ${CMAKE_INSTALL_DATADIR}/doc/berth)

install(TARGETS berth)
install(DIRECTORY proto/berth/v1 DESTINATION ${share}/proto/berth)
install(DIRECTORY examples DESTINATION ${share} USE_SOURCE_PERMISSIONS)
install(DIRECTORY deploy/helm/files/ DESTINATION ${share}/monitoring)
install(DIRECTORY docs DESTINATION ${doc})
install(FILES README.md CHANGELOG.md DESTINATION ${doc})
install(FILES LICENSE DESTINATION ${doc} RENAME copyright)

install(CODE "execute_process(COMMAND \"$<TARGET_FILE:berth>\" completion bash
                              OUTPUT_FILE \"${PROJECT_BINARY_DIR}/berth.bash\"
                              COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${PROJECT_BINARY_DIR}/berth.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME berth)

# These name /usr/bin/berth and the user "berth", so only the package has them.
set(package_only COMPONENT system EXCLUDE_FROM_ALL)
install(DIRECTORY deploy/systemd/ DESTINATION /lib/systemd/system ${package_only})
install(FILES ${deploy}/debian/server.yaml ${deploy}/debian/server.env DESTINATION /etc/berth
        ${package_only})
# It may come to hold a join token.
install(FILES ${deploy}/debian/agent.env DESTINATION /etc/berth PERMISSIONS OWNER_READ OWNER_WRITE
        ${package_only})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME berth)
set(CPACK_PACKAGE_CONTACT "Berth <berth@localhost>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "self-hosted cluster control plane with the API of Amazon ECS")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "One program is the server, the agent that runs containers on each host,\nand the client.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, passwd")
# Only a host that runs tasks needs these. Recommending an engine would start one on every server.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
    "conntrack, containernetworking-plugins, curl, iproute2, iptables, nftables")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "docker.io | docker-ce, bash-completion")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${deploy}/debian/conffiles ${deploy}/debian/postinst
                                       ${deploy}/debian/prerm)
include(CPack)
