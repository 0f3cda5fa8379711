# `cmake --install`. scripts/lib/make-packages makes the archive and the Debian package from its files.

include(GNUInstallDirs)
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
